/* Asks the workers to stop a run, or to keep it from starting. Everything here blocks. */
#pragma once

#include "producer/client/fleet/fleet.h"

struct cancel_options {
    const char *tenant;   /* NULL cancels the runs of any tenant that have these ids. */
    const char *reason;   /* May be NULL. */
    row_handler *on_sent; /* Takes {"run_id", "cancel_asked_at"} of each run. May be NULL. */
    void *context;
};

/* Each cancellation is audited first, if the fleet has an audit key. */
int cancel_runs(const struct fleet *fleet, const struct strings *run_ids,
                const struct cancel_options *options, struct error *err);
/* For a caller that is about to end: it writes no audit record, and makes `kafka` impatient, so
 * that it gives up after a few seconds. `tenant` may be NULL. */
int cancel_run_in_haste(const struct fleet *fleet, struct kafka_options *kafka, const char *run_id,
                        const char *tenant, const char *reason, struct error *err);
