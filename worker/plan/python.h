/* The parts of a plan that are about Python. No I/O happens here. */
#pragma once

#include "shared/unit/unit.h"
#include "worker/plan/plan.h"

/* The interpreter that a unit gets: that of its own virtual environment if it has dependencies. */
const char *python_for(const struct unit *unit, const char *host_python);

/* Makes a command that starts with "python3" start with `python`. */
void python_substitute(struct strings *argv, const char *python);

/* Adds the step that puts the shim in place, and gives the command that calls a native unit. */
struct strings python_add_shim(struct plan *plan, const struct manifest *manifest);
/* If the step is a resident's shim: the id of the answer by which it says that it has loaded, so
 * that no line of the unit's can pass for that. Otherwise NULL. */
const char *python_ready_id(const struct step_spec *step);

/* Adds the steps that install a unit's dependencies. Each gets `variables` too. */
void python_add_install(struct plan *plan, const struct unit *unit, const char *host_python,
                        const struct strings *variables, bool has_network);
/* Whether this is the step in which pip has only the unit's own wheels to choose from. */
bool python_installs_offline(const struct step_spec *step);
