/* A cron line, and the readings of a wall clock that it matches. It knows nothing of time zones: a
 * "wall time" counts the seconds that a clock shows since 1970, as if the clock showed UTC. */
#pragma once

#include <stdint.h>

#include "shared/base/error.h"

#define SECONDS_PER_MINUTE INT64_C(60)
#define SECONDS_PER_HOUR (60 * SECONDS_PER_MINUTE)
#define SECONDS_PER_DAY (24 * SECONDS_PER_HOUR)

enum cron_field {
    CRON_SECOND,
    CRON_MINUTE,
    CRON_HOUR,
    CRON_DAY,
    CRON_MONTH,
    CRON_WEEKDAY, /* Sunday is 0. */
    CRON_FIELD_COUNT,
};

struct cron {
    uint64_t values[CRON_FIELD_COUNT]; /* Bit N is set if the field matches N. */
    bool takes_either_day; /* A date needs to match only one of CRON_DAY and CRON_WEEKDAY. */
};

/* Takes five fields, six with the seconds first, or a word such as @daily. Fails with ERR_USAGE,
 * also for a line that matches no date. */
int cron_parse(const char *line, struct cron *ret_cron, struct error *err);

/* The first wall time from `wall` on that the line matches. */
int64_t cron_next(const struct cron *cron, int64_t wall);

/* Whether the line matches every hour, and the same minutes after a clock is moved by `seconds`. */
bool cron_keeps_rhythm(const struct cron *cron, int64_t seconds);
