/* A copy on the fleet's deferred topic: a record that is to run again, with its key, value and
 * headers as they were, and after those a trailer that names its origin. No I/O happens here. */
#pragma once

#include "shared/record/kafka_record.h"

#define DEFERRED_SCHEMA "runfleet.deferred/1"
/* The topic must have so many, and workers read no further ones. Each costs an idle worker CPU. */
#define DEFERRED_PARTITIONS 12
/* Ticks and their copies go here, and whoever reads this partition is in charge of the schedules.
 */
#define DEFERRED_TICKS_PARTITION 0
/* On a copy: the dead letter or the receipt that an operator sent it again from. */
#define HEADER_REDRIVE "runfleet-redrive"

/* Where a copy lies on the deferred topic. */
struct copy_place {
    int32_t partition;
    int64_t offset;
};

/* For each partition of the deferred topic, its carrier: the partition of the fleet's request topic
 * whose owner reads it. The rule depends on no topic's size, so workers agree on it even while
 * partitions are being added. */
extern const int32_t deferred_carriers[DEFERRED_PARTITIONS];
/* How many deferred partitions have a carrier in a request topic of this size. They are the first.
 */
int32_t deferred_spread(int32_t request_partitions);
/* Moves a copy to one of the first `spread` partitions, by its Kafka key, or else by its run id. */
void deferred_place(struct kafka_record *copy, int32_t spread);

/* Both give a record for the caller to free(). */
/* The copy of `original` for the deferred `topic`. It keeps `run_id`, and `sent_from` becomes its
 * HEADER_REDRIVE. A copy of a copy names the first one's origin, and its element if it has one (see
 * parent.h). If the first cannot be read, as when a later release wrote it, it goes out unchanged.
 */
struct kafka_record *deferred_copy(const struct kafka_record *original, const char *topic,
                                   const char *run_id, const char *sent_from);
/* The record that a copy stands for, at the place of its origin; or NULL if it is malformed. */
struct kafka_record *deferred_open(const struct kafka_record *copy);
