/* Carries out plans on a backend: the worker's only way into a sandbox. It never blocks. */
#pragma once

#include "worker/core/ports.h"
#include "worker/executor/streams.h"

/* Borrows the control socket, and fails the loop if the backend closes it. */
struct sandboxes *sandboxes_new(struct loop *loop, int control_fd);
/* Kills every sandbox that is still open. */
void sandboxes_free(struct sandboxes *sandboxes);

/* Uses an idle slot, or makes one: the caller limits how many run at once. */
void sandbox_execute(struct sandboxes *sandboxes, struct execution *execution);
/* Denies `ranges` to every sandbox, also to those that are open; one that cannot be told is killed.
 * For later sandboxes, the list replaces the previous one. */
void sandboxes_deny(struct sandboxes *sandboxes, const struct strings *ranges);
/* Tells the backend whether to adopt the grants that the reader has offered it. A sandbox that is
 * open keeps the old ones. */
void sandboxes_settle_grants(struct sandboxes *sandboxes, bool adopts);
/* Kills the step that runs, and skips the rest. `done` still follows. */
void sandbox_stop(struct execution *execution);

/* For the owner of the console. Those that return bool say whether a main step was running. */
void sandbox_pass_typed(struct execution *execution);
bool sandbox_resize(struct execution *execution, const struct terminal_size *window);
/* Signals the step's processes, and skips the commands that are left. */
bool sandbox_interrupt(struct execution *execution, int signal);
