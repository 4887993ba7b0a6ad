/* Creating topics. It blocks. */
#pragma once

#include "shared/kafka/options.h"

enum topic_state {
    TOPIC_EXISTED, /* And is left as it is. */
    TOPIC_CREATED,
    TOPIC_REFUSED,
};

struct topic_spec {
    const char *name;
    int32_t partitions;
    int32_t replicas;           /* 0 for three, or as many as there are brokers. */
    const char *record_bytes;   /* Its max.message.bytes, if the cluster allows; or NULL. */
    const char *const *configs; /* Those that it must have: names and values in turn, then NULL. */

    /* Filled in. Unless it is refused, `partitions` and `replicas` then tell what it has. */
    enum topic_state state;
    /* Why it is refused, or else what it had to be created without. Otherwise its code is ERR_NONE.
     */
    struct error refusal;
};

/* Returns once every topic that is not refused can be used. A refusal is no failure. */
int kafka_create_topics(const struct kafka_options *options, struct topic_spec *specs, size_t count,
                        struct error *err);
