/* Reads the metadata of topics, and a group's offsets in them. It changes nothing and joins no
 * group. Everything here blocks, and one thread at a time uses it. */
#pragma once

#include "shared/format/json.h"
#include "shared/kafka/options.h"

struct kafka_inspector;

struct topic_facts {
    int brokers; /* Of the cluster. */
    int partitions;
    int leaderless;          /* Partitions. */
    int replicas, in_sync;   /* The fewest of any partition. */
    struct strings settings; /* NAME=value. Empty if Kafka does not tell. */
};

struct topic_lag {
    int partitions;
    int64_t records;
};

int kafka_inspector_open(const struct kafka_options *options, const char *group,
                         struct kafka_inspector **ret_inspector, struct error *err);
void kafka_inspector_free(struct kafka_inspector *inspector);
DEFINE_AUTO(struct kafka_inspector *, kafka_inspector_free)

/* Adds the host that each live broker advertises, or none if the cluster does not answer in time.
 */
void kafka_inspector_brokers(struct kafka_inspector *inspector, int timeout_ms,
                             struct strings *hosts);
/* The caller releases `settings`. */
int kafka_inspector_topic(struct kafka_inspector *inspector, const char *topic,
                          struct topic_facts *ret_facts, struct error *err);
/* For each partition, the offset below which the group has finished every record, or -1 if it has
 * none that the partition holds. The caller frees the array. */
int kafka_inspector_committed(struct kafka_inspector *inspector, const char *topic,
                              int64_t **ret_offsets, int32_t *ret_count, struct error *err);
/* Whether a call has failed because an ACL hides the group. */
bool kafka_inspector_is_denied(const struct kafka_inspector *inspector);
/* The records past the group's committed offsets. A partition without one counts whole, unless
 * the group `starts_at_end`. */
int kafka_inspector_lag(struct kafka_inspector *inspector, const char *topic, bool starts_at_end,
                        struct topic_lag *ret_lag, struct error *err);

/* Gives an array with what a group has committed in each partition, or -1. Unlike
 * kafka_inspector_committed(), it also gives an offset that the partition no longer holds. */
int kafka_committed_offsets(const struct kafka_options *options, const char *group,
                            const char *topic, struct json **ret_offsets, struct error *err);
