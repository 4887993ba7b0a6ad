/* What a worker has done since it started.
 *
 * Every label is an operator's or ours, and none a request's, so their number is bounded. */
#pragma once

#include "shared/base/map.h"
#include "shared/format/json.h"

#define METER_FAILURES_KEPT 10
#define HISTOGRAM_BOUNDS 16

extern const double histogram_bounds[HISTOGRAM_BOUNDS];

struct histogram {
    /* Of the values up to each bound, and above the one before. */
    int64_t counts[HISTOGRAM_BOUNDS + 1];
    double sum;
};

struct verdict_count {
    char *tenant, *status, *reason;
    int64_t count;
};

/* Zeroed, it is empty. */
struct meter {
    struct map verdicts; /* Of struct verdict_count. */
    int64_t runs, replays, ambiguous;
    int64_t cache_hits, cache_misses;
    int64_t refused_results, refused_dead_letters; /* By Kafka, for good. */
    struct histogram duration, queue_wait;
    struct json *failures[METER_FAILURES_KEPT]; /* A ring. */
    size_t failure_count;
};

void histogram_add(struct histogram *histogram, double seconds);
/* Takes a run's `finished` event. */
void meter_add(struct meter *meter, const struct json *finished);
void meter_done(struct meter *meter);
