/* Runs requests again that have not succeeded. It blocks.
 *
 * A rerun changes no receipt. It only writes a copy of the request to the deferred topic, and the
 * worker reopens the receipt in the same atomic step that claims it. So a command that is
 * interrupted leaves nothing half done, and a Redis that goes back in time forgets no rerun. */
#pragma once

#include "producer/client/fleet/fleet.h"
#include "producer/client/runs/selection.h"

struct rerun_options {
    const char *reason; /* May be NULL for a dry run. */
    bool is_dry;
    bool ignores_deadline;
    /* Takes {"run_id", "tenant", "topic", "unit_id", "status", "reason", "action", "message"} of
     * each chosen run. The action is "sent", "would_send", "skipped" or "refused". */
    row_handler *take;
    /* If set, the call waits for the new verdicts, as verdict_wait_finish() describes. This
     * callback takes them, and `take` gets no row for a run that is sent. */
    row_handler *take_verdict;
    int64_t wait_ms;
    void *context;
};

/* Counts in *ret_failed the runs that are refused, the run ids that have no verdict, and with
 * `take_verdict` the runs that do not succeed. */
int rerun_runs(const struct fleet *fleet, const struct selection *selection,
               const struct rerun_options *options, size_t *ret_failed, struct error *err);
