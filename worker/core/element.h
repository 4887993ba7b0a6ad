/* The runs of a record with a `for_each` list. fanout.h has the window's side.
 *
 * The record's own run is the parent's. It decodes the record, waits out a pause and a delay, and
 * then ends without a result. Each element then has a run like any other, which is admitted under
 * the policy of its own time. A copy on the deferred topic that names one element (see parent.h)
 * has such a run too, but no fan-out. */
#pragma once

#include "shared/base/error.h"
#include "worker/core/step.h"

struct engine;

/* Call it when the run is new. Sets its `parent`, and an open element's `id` and due time. */
void element_identify(struct run *run);
/* Lets the run share the decoded record of its siblings, if they have one under its policy. */
void element_borrow_list(struct run *run);
/* Call it when the run has decoded its record, so that its siblings need not. */
void element_share_list(struct run *run);

/* As bound_record_read(), for any run of a bound topic, and for any run that has a parent. For a
 * record with a list it sets `is_parent`, and makes a request that has only labels. It fails for an
 * element whose list the policy no longer finds. Any thread that has the run may call this. */
int element_read_request(struct run *run, struct error *err);

/* For a parent's run that is past its pause. Leads to delay_begin(), and so to prepare_next(). */
run_step element_admit_parent;
/* Ends a parent's run, and leaves its ticket to fanout.h. */
run_step element_fan_out;
/* Begins the second run of a parent, once its elements have ended. Leads to delay_finish(). */
run_step element_end_parent;

/* Brings the window's fan-outs up to date. Call it before looking for tickets that are ready. */
void elements_review(struct engine *engine);
