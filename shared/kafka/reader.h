/* Reads every partition of a topic. It joins no consumer group and changes nothing. One thread at a
 * time uses it. */
#pragma once

#include "shared/format/json.h"
#include "shared/kafka/record.h"

struct kafka_reader;

enum reader_start {
    READ_FROM_START,
    READ_FROM_END
};

/* Blocks while it notes where each partition ends now. */
int kafka_reader_open(const struct kafka_options *options, const char *topic,
                      enum reader_start start, struct kafka_reader **ret_reader, struct error *err);
void kafka_reader_free(struct kafka_reader *reader);
DEFINE_AUTO(struct kafka_reader *, kafka_reader_free)

/* Where each partition ended when that was last noted, as an array. */
struct json *kafka_reader_ends(const struct kafka_reader *reader);

/* Stops fetching, so that the reader costs nothing until it catches up. */
void kafka_reader_rest(struct kafka_reader *reader);
/* Notes the ends anew, and fetches from the partitions that have grown. Blocks. */
int kafka_reader_catch_up(struct kafka_reader *reader, struct error *err);

/* Gives a record for the caller to free(), or NULL if none came within `timeout_ms`. */
int kafka_reader_next(struct kafka_reader *reader, int timeout_ms, struct kafka_record **ret_record,
                      struct error *err);

/* Gives the next record from before the noted ends, and NULL once there is none. Blocks, and fails
 * if the cluster falls silent first. */
int kafka_reader_next_noted(struct kafka_reader *reader, struct kafka_record **ret_record,
                            struct error *err);
