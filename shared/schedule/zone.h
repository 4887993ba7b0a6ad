/* The rules of a time zone, from the bytes of a TZif file (RFC 8536). No I/O happens here.
 *
 * The C library serves only the one zone that TZ names, which a process with threads must not
 * change. ICU has rules of its own that a distribution does not update, as it does tzdata. */
#pragma once

#include <stdint.h>

#include "shared/base/buffer.h"
#include "shared/base/error.h"

/* Never changes once it is read. NULL stands for UTC. */
struct zone;

/* A stretch of time in which a zone's clocks are not moved. Times are Unix seconds, and an offset
 * is the seconds by which the clocks are ahead of UTC. */
struct zone_period {
    int64_t begins, ends; /* ZONE_EARLIEST and ZONE_LATEST if it has no such end. */
    int64_t offset;
};

/* Far from any real time, and from an overflow. */
#define ZONE_EARLIEST (INT64_MIN / 4)
#define ZONE_LATEST (INT64_MAX / 4)

/* Fails with ERR_MALFORMED. */
int zone_parse(struct slice bytes, struct zone **ret_zone, struct error *err);
void zone_free(struct zone *zone);
DEFINE_AUTO(struct zone *, zone_free)

/* The period that `time` lies in. Two periods in a row may have the same offset. */
struct zone_period zone_period(const struct zone *zone, int64_t time);
