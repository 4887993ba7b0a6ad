/* The records of the fleet's delayed topic, which is compacted. A worker writes a copy of a request
 * there when the request is not due yet, and a tombstone under the same key once the request has
 * its result. The record that a copy stands for is its origin. No I/O happens here. */
#pragma once

#include "shared/base/clock.h"
#include "shared/base/error.h"
#include "shared/record/kafka_record.h"

#define DELAYED_SCHEMA "runfleet.delayed/1"
/* Stored copies are found by this number, so it never changes. Further partitions stay unused. */
#define DELAYED_PARTITIONS 4
#define DELAY_DAYS_MAX 366

/* Names an origin. A topic that was made anew uses its offsets again, so the name also has a short
 * digest of the origin's content. */
struct delayed_name {
    char topic[250];
    int32_t partition;
    int64_t offset;
    uint64_t fingerprint;
};

/* What a copy says beyond its origin. */
struct delayed_terms {
    int64_t due_ms;
    struct slice run_id;
    bool keeps_order; /* No later record of its key may run before it, as on a bound topic. */
};

/* The partition of the delayed topic that has all copies from one partition of `topic`. */
int32_t delayed_partition(const char *topic, int32_t partition);

/* These three give a record for the caller to free(). */
struct kafka_record *delayed_copy(const char *delayed_topic, const struct kafka_record *origin,
                                  uint64_t fingerprint, const struct delayed_terms *terms);
struct kafka_record *delayed_tombstone(const char *delayed_topic, const struct kafka_record *origin,
                                       uint64_t fingerprint);
/* The origin as it was: at its place, with its key, timestamp and headers. NULL for no copy. */
struct kafka_record *delayed_open(const struct kafka_record *copy);

/* Reads the key of a copy or a tombstone. False if it is the key of neither. */
bool delayed_read_name(const struct kafka_record *record, struct delayed_name *ret_name);
/* False unless the record is a copy. The terms point into it. */
bool delayed_read_terms(const struct kafka_record *copy, struct delayed_terms *ret_terms);

/* Fails with ERR_INVALID_REQUEST if a `not_before` is more than DELAY_DAYS_MAX away. */
int delay_check_distance(int64_t not_before_ms, int64_t now_ms, struct error *err);
/* Whether a topic's delay counts from this timestamp, and not from when the record is first read.
 * By default Kafka 4 accepts no timestamp that is further ahead. */
static inline bool delay_trusts_timestamp(int64_t sent_ms, int64_t now_ms)
{
    return sent_ms > 0 && sent_ms <= now_ms + MS_PER_HOUR;
}
