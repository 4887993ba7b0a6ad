/* Asks the workers to stop a run, or to keep it from starting. Everything here blocks. */
#pragma once

#include "producer/client/audit/writer.h"

/* So many cancellations share one seal and one wait for Kafka. */
#define CANCELS_PER_BATCH 256

/* Zeroed, it is not open. The caller ends the chain of `audit`. */
struct canceller {
    struct topic_name topic;
    struct kafka_writer *writer;
    struct audit_writer audit; /* Open only if the canceller `is_audited`. */
};

int canceller_open(const struct fleet *fleet, const struct kafka_options *kafka, bool is_audited,
                   struct canceller *canceller, struct error *err);
/* Audits an array of at most CANCELS_PER_BATCH control records, and then sends them. */
int canceller_send(struct canceller *canceller, const struct json *cancels, struct error *err);
void canceller_done(struct canceller *canceller);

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
