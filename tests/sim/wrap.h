/* The simulator takes the place of a function in one of two ways, both at link time.
 *
 * A model of a part of Runfleet simply defines that part's functions again. The linker takes the
 * first definition, and the simulator's objects come first.
 *
 * A function of the C library, or one that is still needed, is wrapped: calls from other files go
 * to WRAPPED(name), which may call REAL(name). rules.mk finds the wrapped names by itself. */
#pragma once

#define WRAPPED(name) __wrap_##name
#define REAL(name) __real_##name
/* Declares both with the function's own type, so that the compiler notices when that changes. */
#define WRAP(name) __typeof__(name) __wrap_##name, __real_##name
