/* The model of the sandbox, which defines the functions of worker/executor/sandbox.h again. A
 * command does what its job says. It goes on while its worker is frozen, and dies with it. */
#pragma once

#include "tests/sim/process.h"

void sandboxes_kill_all(const struct process *process);
