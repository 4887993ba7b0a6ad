/* Creating topics, and asking about them. Everything here blocks. */
#pragma once

#include "shared/format/json.h"
#include "shared/kafka/record.h"

struct topic_spec {
    const char *name;
    int32_t partitions;
    int32_t replicas;           /* 0 leaves it to the brokers. */
    const char *const *configs; /* Names and values in turn, ended by NULL. */

    /* Filled in. One that was there already is left as it is, and `partitions` tells of it. */
    bool created;
};

/* The longest that a record may stay on any of `topics`, or INT64_MAX if that is for ever. Fails
 * with ERR_NOT_SUPPORTED if the cluster is there, and does not tell. */
int kafka_longest_retention(const struct kafka_options *options, const struct strings *topics,
                            int64_t *ret_ms, struct error *err);

/* Gives an array with what a group has committed in each partition, or -1. It does not join. */
int kafka_committed_offsets(const struct kafka_options *options, const char *group,
                            const char *topic, struct json **ret_offsets, struct error *err);

/* Returns once every topic can be used. */
int kafka_create_topics(const struct kafka_options *options, struct topic_spec *specs, size_t count,
                        struct error *err);
