/* A tick is one run of a schedule. It travels on the deferred topic as the copy of a record that
 * never lay on its origin. No I/O happens here. */
#pragma once

#include "shared/base/clock.h"
#include "shared/format/json.h"
#include "shared/record/kafka_record.h"

/* The partition of a tick's origin, whose offset is the tick's time in Unix seconds. No topic has
 * this partition, so a record that a tenant has sent cannot pass for a tick, as it could if the
 * mark were a header. The mark also lasts through a dead letter and a redrive. */
#define TICK_PARTITION INT32_MAX

struct tick {
    const char *schedule;
    int64_t time; /* In Unix seconds. */
};

/* `record` is what a copy stands for; see deferred_open(). */
static inline bool record_is_tick(const struct kafka_record *record)
{
    return record->partition == TICK_PARTITION;
}

/* Such as 2026-01-31T02:00:00Z. */
struct timestamp tick_format(int64_t time);
/* Such as nightly@2026-01-31T02:00:00Z. The caller frees it. */
char *tick_run_id(struct tick tick);
/* A copy of a schedule's `request`, with the tick's run id and its labels `schedule` and `tick`. */
struct json *tick_request(struct tick tick, const struct json *request);
/* The Kafka key that keeps the ticks of a schedule in order. The caller frees it. */
char *tick_key(const char *schedule);
/* The record for `deferred_topic` that runs the tick under the policy of `origin`. The caller frees
 * it. */
struct kafka_record *tick_record(struct tick tick, const struct json *request, const char *origin,
                                 bool has_key, const char *deferred_topic);
