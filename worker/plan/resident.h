/* The plans of resident units, and what their answers mean. No I/O happens here.
 *
 * A run's plan describes the resident's sandbox and command, with nothing of the run in them, and
 * has the run's `call` besides. Executed by itself, it loads the resident, calls it once and ends
 * it. To keep a resident, a holder executes resident_plan_holder(), and each run's plan joins it.
 */
#pragma once

#include "worker/plan/compile.h"

/* Tells a command that its runs come as lines. */
#define RESIDENT_VARIABLE "RUNFLEET_RESIDENT"

/* The part of plan_compile() that is for a resident unit. */
void resident_compile(const struct plan_spec *spec, struct plan *plan);
/* Call it when the plan is complete. Sets its key, unless the request needs a sandbox of its own.
 */
void resident_identify(const struct plan_spec *spec, struct plan *plan);
/* Makes the call that of a batch, which names no run. */
void resident_set_input(struct plan *plan, struct slice input);
/* Completes the call. A batch has no `attempt`, and gives 0. Nobody must be able to guess `id`, or
 * an input that the unit logs could pass for the answer to a later call. */
void resident_address(struct plan *plan, struct token id, int64_t attempt);
/* A copy of a run's plan without its call. */
struct plan resident_plan_holder(const struct plan *plan);

/* Gives the output in an answer, redacted, and the exit code that the answer stands for. Fails with
 * ERR_NONZERO_EXIT for an answer that has "error". `answer` is empty if none has come. */
int resident_read_answer(const struct plan *plan, const struct capture *answer, bool is_native,
                         const struct secrets *secrets, struct json **ret_output,
                         int64_t *ret_exit_code, struct error *err);
