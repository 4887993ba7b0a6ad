/* Waits for the verdicts of many runs at once, by following the audit trail. The trail has those of
 * every topic, so no results topic needs to be known. Everything here blocks. */
#pragma once

#include "producer/client/fleet/fleet.h"
#include "shared/base/map.h"
#include "shared/kafka/reader.h"
#include "shared/record/deferred.h"

/* Zeroed, it is not open. */
struct verdict_wait {
    const struct fleet *fleet;
    struct kafka_reader *trail;
    struct map awaited; /* By run_key(). */
};

/* Only verdicts that are written after this call count. */
int verdict_wait_open(const struct fleet *fleet, const struct kafka_options *kafka,
                      struct verdict_wait *wait, struct error *err);
void verdict_wait_done(struct verdict_wait *wait);

/* Unless `copy` is NULL, only the verdict of that copy counts, or of a later one on the same
 * partition. If the run turns out to have elements, all of those are awaited. Does nothing if the
 * wait is not open. */
void verdict_wait_add(struct verdict_wait *wait, const char *origin_topic, const char *run_id,
                      const struct copy_place *copy);

/* Hands {"run_id", "tenant", "topic", "unit_id", "status", "reason", "attempt", "finished_at"} of
 * each awaited run to `take`. Counts the runs that end with another status than `wanted`, or not
 * within `wait_ms`. A `wait_ms` of 0 is no limit. */
int verdict_wait_finish(struct verdict_wait *wait, const char *wanted, int64_t wait_ms,
                        row_handler *take, void *context, size_t *misses, struct error *err);
