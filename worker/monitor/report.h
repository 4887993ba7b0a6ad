/* A worker's state as text: for Prometheus, and for `runfleet top`. No I/O happens here. */
#pragma once

#include "shared/base/error.h"
#include "worker/core/census.h"
#include "worker/core/meter.h"

/* A topic that the worker serves, and the worker's partitions of it. */
struct topic_state {
    const char *topic;
    bool is_bound, is_paused;
    const struct error *fault; /* Why it waits for an operator, or NULL. */
    int64_t held_ms;
    struct headcount count;
    int64_t lag; /* Records that are not finished. */
    int64_t startable;
};

/* A snapshot of a worker. */
struct worker_state {
    int64_t slots, slots_free;
    int64_t memory_mb, memory_free_mb;
    struct {
        int64_t open, idle, spare_mb;
        int64_t opened, evicted; /* Since the worker started. */
    } kept_sandboxes;
    int64_t partitions;
    double workers_wanted;
    struct map topics;                       /* Of struct topic_state, by topic. */
    int64_t unsigned_builds, altered_builds; /* Refused in the cache, since the worker started. */
    bool has_receipts;
    const struct error *disk_trouble; /* NULL unless runs that need the disk would wait. */
    const char *trouble;              /* Why it is not ready, or NULL. */
};

/* Adds the topic if need be, and borrows its name. */
struct topic_state *worker_state_topic(struct worker_state *state, const char *topic);
void worker_state_done(struct worker_state *state);

/* In Prometheus's text format 0.0.4. */
struct buffer report_metrics(const struct meter *meter, const struct worker_state *state);
/* Gives a pulse, except for the worker's name, start time and rate. */
struct json *report_pulse(const struct meter *meter, const struct worker_state *state);
