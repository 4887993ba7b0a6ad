/* Cancels the requests that match a selection and have no result yet. Each cancellation is audited
 * first, so the fleet needs an audit key. It blocks. */
#pragma once

#include "producer/client/runs/cancel.h"
#include "producer/client/runs/selection.h"
#include "shared/policy/policy.h"

struct cancel_filter_options {
    const struct policies *policies; /* See struct backlog_query. */
    const char *reason;              /* May be NULL. */
    bool is_dry;
    /* Takes {"run_id", "topic", "unit_id", "state", "cancel_asked_at"} of each run that is
     * cancelled now, or was before. The time is null unless this call has cancelled the run. */
    row_handler *take;
    /* If set, the call waits for the verdicts, as verdict_wait_finish() describes. This callback
     * takes them, in place of `take`. */
    row_handler *take_verdict;
    int64_t wait_ms;
    void *context;
};

/* The selection's statuses are states: "queued", "delayed" and "running". Counts in *ret_failed the
 * runs for whose cancellation workers have no room, the run ids that match no request, and with
 * `take_verdict` the runs that do not end as cancelled. */
int cancel_selection(const struct fleet *fleet, const struct selection *selection,
                     const struct cancel_filter_options *options, size_t *ret_failed,
                     struct error *err);
