/* Finding where a partition's log parts from what was read of it. It blocks, and has a Kafka client
 * of its own, so it is for the pool. */
#pragma once

#include "worker/core/position.h"
#include "worker/kafka/origin.h"

struct search {
    int32_t partition;
    int64_t next_offset;      /* Where reading would go on. */
    struct position position; /* It loses the samples that the log no longer has. */
    bool has_changed;         /* The log has. The caller sets this if it knows already. */

    /* Filled in. */
    int64_t resume_offset; /* If it has changed: the first record that may be new. */
    int64_t first_offset;  /* The oldest that the log has. */
    bool is_settled;
};

/* For partitions of one topic. */
int search_logs(const struct kafka_options *kafka, const struct origins *origins, const char *topic,
                struct search *searches, size_t count, struct error *err);
