/* Carries out plans on a backend: the worker's only way into a sandbox. It never blocks.
 *
 * A sandbox can stay up for many plans. Its *holder* is an execution whose plan has no steps, and
 * whose `sandbox.is_joinable` is set. The holder's `done` runs as soon as the sandbox has ended:
 * after sandbox_stop(), or because it died or could not be made, which `outcome.end.error` tells.
 * The sandbox takes plans while the holder has a `slot` and is not `outcome.stopped`.
 *
 * An execution whose `joins` names the holder runs there, beside any others. It may start right
 * after the holder, and its plan's own `sandbox` is ignored.
 *
 * - $HOME, /tmp, the network and the processes that a step leaves behind last as long as the
 *   sandbox. What those print after the step's end is dropped. A step that times out, is stopped or
 *   is interrupted ends with all of its own processes, and no others.
 * - Steps other than commands take turns. During one, all other processes are stopped, and no
 *   command starts. That wait counts towards a step's timeout.
 * - A snapshot reports ENTRY_KEPT for what no step has touched since the sandbox was made. The
 *   holder's `tree` must neither change nor go until then, as /workspace may be an overlay on it.
 * - `outcome.end` has the plan's own usage, and the limits that were met while it ran.
 * - If the sandbox ends first, the plan fails: with ERR_SYSTEM if its main step may have started,
 *   and else with another code. Its `done` runs before the holder's. A plan that loses track of its
 *   step stops the holder.
 * - The local backend and named containers refuse a holder, as ERR_ISOLATION_UNAVAILABLE.
 *
 * The holder of a resident is different: it runs the plan of resident_plan_holder(), and has a
 * `ready`. Once that is posted, executions may join it one at a time, and each is one call. A call
 * that times out or is stopped ends the sandbox. A call to a resident that has ended is over at
 * once, as CALL_UNSENT. */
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
/* Kills the step that runs, and skips the rest; or ends a holder's sandbox. `done` still follows.
 */
void sandbox_stop(struct execution *execution);

/* For the owner of the console. Those that return bool say whether a main step was running. */
void sandbox_pass_typed(struct execution *execution);
bool sandbox_resize(struct execution *execution, const struct terminal_size *window);
/* Signals the step's processes, and skips the commands that are left. */
bool sandbox_interrupt(struct execution *execution, int signal);
