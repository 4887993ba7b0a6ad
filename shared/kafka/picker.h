/* Fetches single records by their offsets, from any topic. It joins no consumer group. One thread
 * at a time uses it. */
#pragma once

#include <stdlib.h>

#include "shared/kafka/options.h"

struct kafka_picker;

/* The caller fills in the first group of fields, and zeroes the rest. The pick owns all of them. */
struct kafka_pick {
    char *topic;
    int32_t partition;
    int64_t *offsets; /* Rising. */
    size_t count;
    size_t byte_limit; /* It ends with the record that reaches this. */

    /* For each of the first `answered` offsets: its record, or NULL if the log goes on without it,
     * as after retention or compaction. */
    struct kafka_record **records;
    size_t answered;
    bool is_past_end; /* The log ends before the next of the offsets. */
};

/* Does not wait for the cluster. */
int kafka_picker_open(const struct kafka_options *options, struct kafka_picker **ret_picker,
                      struct error *err);
void kafka_picker_free(struct kafka_picker *picker);

/* Blocks, and fails if the partition is silent for a few seconds. What is answered by then counts.
 */
int kafka_picker_fetch(struct kafka_picker *picker, struct kafka_pick *pick, struct error *err);

static inline void kafka_pick_done(struct kafka_pick *pick)
{
    for (size_t i = 0; i < pick->answered; i++)
        free(pick->records[i]);
    free(pick->records);
    free(pick->offsets);
    free(pick->topic);
    *pick = (struct kafka_pick){ 0 };
}
