/* The sink of a fleet: sends results, dead records and the audit trail to Kafka. */
#pragma once

#include "shared/crypto/key.h"
#include "shared/kafka/writer.h"
#include "worker/core/ports.h"

struct kafka_sink_options {
    const struct kafka_options *kafka; /* Borrowed. */
    const struct strings *topics;      /* Every topic for results or dead letters. */
    const char *audit_topic;
    const struct key *key; /* Borrowed. */
    const char *delayed_topic;
};

/* Blocks until Kafka answers. */
int sink_open_kafka(struct loop *loop, const struct kafka_sink_options *options,
                    struct sink **ret_sink, struct error *err);
