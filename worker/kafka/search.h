/* Finds the offset from which a partition's log differs from what was read earlier. It blocks, and
 * has a Kafka client of its own, so call it on a pool. */
#pragma once

#include "worker/core/position.h"
#include "worker/kafka/origin.h"

struct search {
    int32_t partition;
    int64_t next_offset;      /* Where reading would go on. */
    struct position position; /* Samples that the log no longer has are removed. */
    bool has_changed;         /* The log has changed. The caller sets this if it knows. */

    /* search_logs() fills in the rest. */
    int64_t resume_offset; /* If the log has changed: the first record that may be new. */
    int64_t first_offset;  /* The oldest offset in the log. */
    bool is_settled;
};

/* All of `searches` are for partitions of `topic`. */
int search_logs(const struct kafka_options *kafka, const struct origins *origins, const char *topic,
                struct search *searches, size_t count, struct error *err);
