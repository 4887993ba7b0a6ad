/* Whether a run that failed starts again, and when: `metadata.runfleet.retry`. Time and randomness
 * are arguments, and no I/O happens here. */
#pragma once

#include "shared/format/shape.h"

#define RETRY_ATTEMPTS_MAX 100
#define RETRY_BACKOFF_SECONDS_MAX 86400
#define SHORTAGE_ATTEMPTS_MAX 20
#define SHORTAGE_BACKOFF_SECONDS_MAX 60

extern const struct shape retry_members[];

/* Fails with ERR_MALFORMED unless `retry`, which has its shape, is within the limits. */
int retry_check(const struct json *retry, struct error *err);

/* How an attempt ended. */
struct setback {
    const char *reason; /* The result's; NULL for a success. */
    int64_t attempt;    /* From 1. */
    int64_t left_ms;    /* Until the request's deadline. */
    uint32_t chance;    /* A uniform random number. */
    int64_t exit_code;  /* 0 unless the run has exited with another. */
};

/* Gives how long to wait before the next attempt, or -1 if this one was the last. The wait doubles
 * with each attempt, less a random part of up to half. `retry` may be NULL. */
int64_t retry_decide(const struct json *retry, const struct setback *setback);
/* The same for a build or an unguarded run that the host had no memory for, whatever its unit says.
 */
int64_t retry_after_shortage(const struct setback *setback);
