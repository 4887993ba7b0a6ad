/* What a worker would do with one record, by the checks that admit it. No I/O happens here. */
#pragma once

#include "shared/policy/policy.h"
#include "shared/unit/catalog.h"

/* The `runs` of one record. Those that do not fit are only counted, so that `once` can read the
 * row.
 */
#define FORECAST_BYTES_MAX (3 * MIB)

/* A record's outcome is the first of these that any of its runs has. */
enum forecast_outcome {
    FORECAST_HELD, /* The fault is the operator's, so its bound topic would wait. */
    FORECAST_RUN,
    FORECAST_REJECTED,
    FORECAST_SKIPPED,
    FORECAST_OUTCOME_COUNT,
};

extern const char *const forecast_outcome_names[FORECAST_OUTCOME_COUNT + 1];

struct forecaster {
    const struct policy *policy;
    const struct catalog *units; /* NULL if they are not known. */
    bool has_published_units;    /* Workers may have units that the catalog lacks. */
    int64_t now_ms;
};

/* Zeroed, it is empty. */
struct forecast {
    struct json *row; /* The saved record, with the members that docs/preview.md lists. */
    enum forecast_outcome outcome;
    size_t runs[FORECAST_OUTCOME_COUNT];
    size_t unchecked; /* Runs whose unit is not known. */
};

/* Fails with ERR_UNREACHABLE while a schema cannot be had. Whatever it returns, forecast_done()
 * follows. */
int forecast_make(const struct forecaster *forecaster, const struct kafka_record *record,
                  struct forecast *forecast, struct error *err);
void forecast_done(struct forecast *forecast);
