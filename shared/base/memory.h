/* Allocation and scope-bound clean-up.
 *
 * Every size in Runfleet has a limit and a worker may die at any instant without harm, so running
 * out of memory ends the process: no function that allocates returns NULL for that reason. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

#define KIB ((size_t)1024)
#define MIB (KIB * KIB)

/* `AUTO(json_free) struct json *value = …` calls json_free(value) when the scope ends, and
 * `DONE(buffer_done) struct buffer text = …` calls buffer_done(&text). */
#define AUTO(destructor) __attribute__((cleanup(destructor##_at)))
#define DONE(destructor) __attribute__((cleanup(destructor)))
#define AUTO_FREE AUTO(memory_free)

/* Makes a destructor usable with AUTO(). */
#define DEFINE_AUTO(type, destructor)                                                              \
    static inline void destructor##_at(type *variable)                                             \
    {                                                                                              \
        destructor(*variable);                                                                     \
    }

/* Hands a pointer over: gives its value and leaves NULL behind. */
#define TAKE(pointer)                                                                              \
    ({                                                                                             \
        __typeof__(pointer) taken_ = (pointer);                                                    \
        (pointer) = NULL;                                                                          \
        taken_;                                                                                    \
    })

#define NEW(type) ((type *)memory_zeroed(1, sizeof(type)))

/* Passes on what a library allocated, unless that failed. */
__attribute__((returns_nonnull)) void *memory_checked(void *pointer);
__attribute__((returns_nonnull)) void *memory_zeroed(size_t count, size_t size);
__attribute__((returns_nonnull)) void *memory_resize(void *pointer, size_t count, size_t size);

/* Copies `size` bytes and adds a NUL. */
__attribute__((returns_nonnull)) char *memory_copy(const void *bytes, size_t size);

/* NULL stays NULL. */
char *string_copy(const char *text);
__attribute__((returns_nonnull)) char *string_format(const char *format, ...) PRINTF_LIKE(1, 2);
__attribute__((returns_nonnull)) char *string_vformat(const char *format, va_list arguments)
    PRINTF_LIKE(1, 0);

void memory_free_at(void *variable);
