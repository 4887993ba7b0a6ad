/* Reads every partition of a topic. It joins no consumer group and changes nothing. One thread at a
 * time uses it. */
#pragma once

#include "shared/format/json.h"
#include "shared/kafka/options.h"

struct kafka_reader;

enum reader_start {
    READ_FROM_START,
    READ_FROM_END,
    READ_AND_FOLLOW, /* From the start, and mostly idle after that. */
    READ_NOTHING,    /* Until something is selected. */
};

/* Blocks while it notes where each partition ends now. */
int kafka_reader_open(const struct kafka_options *options, const char *topic,
                      enum reader_start start, struct kafka_reader **ret_reader, struct error *err);
void kafka_reader_free(struct kafka_reader *reader);
DEFINE_AUTO(struct kafka_reader *, kafka_reader_free)

/* The "noted ends", as an array: each partition's end offset when the reader was opened or last
 * caught up. */
struct json *kafka_reader_ends(const struct kafka_reader *reader);

int32_t kafka_reader_partitions(const struct kafka_reader *reader);
/* The offsets that a partition held at that time. */
struct kafka_range kafka_reader_range(const struct kafka_reader *reader, int32_t partition);
/* For each partition, the first offset of that range whose timestamp is not before `unix_ms`, or
 * else its end. Blocks. The caller frees the array. */
int kafka_reader_find_time(struct kafka_reader *reader, int64_t unix_ms, int64_t **ret_offsets,
                           struct error *err);
/* Limits kafka_reader_next_noted() to this part of a partition's range. */
int kafka_reader_select(struct kafka_reader *reader, int32_t partition, struct kafka_range range,
                        struct error *err);
/* Readable when a record has come. Clear it, then take records until there is none. */
int kafka_reader_fd(struct kafka_reader *reader);
void kafka_reader_clear_fd(struct kafka_reader *reader);

/* Also follows partition 0 of a second topic from `offset` on, which costs no fetch of its own.
 * After this call, only kafka_reader_next() may read. */
int kafka_reader_add_companion(struct kafka_reader *reader, const char *topic, int64_t offset,
                               struct error *err);

/* Stops fetching, so that the reader costs nothing until it catches up. */
void kafka_reader_rest(struct kafka_reader *reader);
/* Notes the ends anew, and fetches from the partitions that have grown. A reader that was opened
 * with READ_FROM_END or READ_AND_FOLLOW also takes on added partitions, from their start. Blocks.
 */
int kafka_reader_catch_up(struct kafka_reader *reader, struct error *err);

/* Gives a record for the caller to free(), or NULL if none came within `timeout_ms`. */
int kafka_reader_next(struct kafka_reader *reader, int timeout_ms, struct kafka_record **ret_record,
                      struct error *err);

bool kafka_reader_is_at_noted_end(const struct kafka_reader *reader);
/* Gives the next record from before the noted ends, and NULL once there is none. Blocks, and fails
 * if the cluster is silent for longer than the options' patience. A reader that was opened with
 * READ_FROM_END or READ_AND_FOLLOW drops nothing, so it may also give later records. */
int kafka_reader_next_noted(struct kafka_reader *reader, struct kafka_record **ret_record,
                            struct error *err);

/* Shows a visitor each of those records. Its failure ends the reading. */
typedef int kafka_visitor(const struct kafka_record *record, void *context, struct error *err);
int kafka_reader_visit(struct kafka_reader *reader, kafka_visitor *visit, void *context,
                       struct error *err);

/* These two have a reader of their own. */
int kafka_read_all(const struct kafka_options *options, const char *topic, kafka_visitor *visit,
                   void *context, struct error *err);
/* Gives NULL if the topic does not hold that record. */
int kafka_read_one(const struct kafka_options *options, const char *topic, int64_t partition,
                   int64_t offset, struct kafka_record **ret_record, struct error *err);
