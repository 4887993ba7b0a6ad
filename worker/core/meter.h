/* What a worker has done since it started. measure.h says what a run adds, and under which names.
 */
#pragma once

#include "shared/base/map.h"
#include "shared/crypto/digest.h"
#include "shared/format/json.h"

#define METER_FAILURES_KEPT 10
/* So many pairs of a topic and a unit are counted apart. Further units share one name. */
#define METER_UNITS_MAX 256
#define METER_OTHER_UNITS "(other)"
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
    struct verdict_count *next;
};

/* The runs of one unit on one topic. */
struct unit_meter {
    const char *topic;
    char *unit; /* "" for requests that have no unit. */
    struct verdict_count *verdicts;
    struct histogram duration, queue_wait;
};

/* What a bound topic's filter has done under one policy. */
struct filter_meter {
    struct digest policy;
    bool has_matched;
    int64_t skipped; /* Before the first match. */
};

struct topic_meter {
    char *topic;
    struct map units; /* Of struct unit_meter, by unit. */
    int64_t skipped;
    struct filter_meter filter;
};

/* Zeroed, it is empty. */
struct meter {
    struct map topics; /* Of struct topic_meter, by topic. */
    size_t named_units;
    int64_t runs, replays, ambiguous;
    int64_t cache_hits, cache_misses;
    int64_t schema_failures;
    int64_t refused_results, refused_dead_letters; /* By Kafka, for good. */
    bool was_reload_refused;                       /* The last one. */
    double usual_seconds; /* A moving average of the time in the sandbox; 0 before the first run. */
    struct json *failures[METER_FAILURES_KEPT]; /* A ring. */
    size_t failure_count;
};

/* Both add what they do not find, so neither name may be one that a request has made up. */
struct topic_meter *meter_of_topic(struct meter *meter, const char *topic);
struct unit_meter *meter_of_unit(struct meter *meter, const char *topic, const char *unit);

void histogram_add(struct histogram *histogram, double seconds);
/* Takes the time that an attempt has spent in its sandbox. */
void meter_add_attempt(struct meter *meter, struct unit_meter *unit, double seconds);
/* Takes a run's `finished` event. */
void meter_add_result(struct meter *meter, struct unit_meter *unit, const struct json *finished);
void meter_done(struct meter *meter);
