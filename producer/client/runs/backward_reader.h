/* Reads a topic from its end towards its start, a stretch at a time. Everything here blocks. */
#pragma once

#include "shared/kafka/reader.h"
#include "shared/record/topics.h"

/* The caller sets the first group of fields. It connects when it is first used. */
struct backward_reader {
    const struct kafka_options *kafka;
    const char *topic;
    void (*take)(const struct kafka_record *record, void *context);
    void *context;

    struct kafka_reader *reader;
    struct partition_position *positions;
    int64_t stretch;
    size_t records_read;
};

/* Reads the next stretch, which is longer than the last, of each partition that has not yet been
 * read back to `horizon_ms`. Returns 1, or 0 if there was none. */
int backward_reader_step(struct backward_reader *self, int64_t horizon_ms, struct error *err);
void backward_reader_done(struct backward_reader *self);
