/* A worker's state as text: for Prometheus, and for `runfleet top`. No I/O happens here. */
#pragma once

#include "shared/policy/policy.h"
#include "worker/core/meter.h"

/* A bound topic. */
struct binding_state {
    const char *topic;
    const struct error *fault; /* Why it waits for an operator, or NULL. */
    int64_t held_ms;
};

/* A snapshot of a worker. */
struct worker_state {
    int64_t slots, slots_free;
    int64_t partitions;
    int64_t lag;     /* Records of its partitions that are not finished. */
    int64_t waiting; /* Those that are fetched, and have not started. */
    int64_t oldest_waiting_ms;
    int64_t unsigned_builds, altered_builds; /* Refused in the cache, since the worker started. */
    bool has_receipts;
    const struct error *disk_trouble; /* NULL unless runs that need the disk would wait. */
    struct binding_state bindings[POLICIES_MAX];
    size_t binding_count;
    const char *trouble; /* Why it is not ready, or NULL. */
};

/* In Prometheus's text format 0.0.4. */
struct buffer report_metrics(const struct meter *meter, const struct worker_state *state);
/* Gives a pulse, except for the worker's name, start time and rate. */
struct json *report_pulse(const struct meter *meter, const struct worker_state *state);
