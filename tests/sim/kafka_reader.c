/* Reading a topic outside the group, and the other questions that a worker puts to Kafka. */
#include <stdlib.h>

#include "shared/base/clock.h"
#include "shared/kafka/admin.h"
#include "shared/kafka/ends.h"
#include "shared/kafka/reader.h"
#include "tests/sim/kafka.h"
#include "tests/sim/kernel.h"

#define RECORDS_PER_FETCH 200

struct kafka_reader {
    struct process *process;
    struct kafka_options options; /* A copy, as a real reader borrows only the patience. */
    struct cluster_topic *topic;
    struct follower follower;
    struct descriptor *descriptor;
    int64_t noted_end[PARTITIONS_MOST];
    struct kafka_range wanted[PARTITIONS_MOST]; /* What is still to be given. */
    int fetched;                                /* Records that need no further round trip. */

    const struct log *companion; /* May be NULL. */
    struct follower companion_follower;
    struct kafka_range companion_wanted;
};

/* A reader that follows its topic wants all that it has been told of. */
static void fetch_news(void *subject)
{
    struct kafka_reader *reader = subject;
    if (reader->process->has_ended || reader->descriptor->is_closed)
        return;
    if (!cluster_is_reachable(reader->process)) {
        timeline_after(RETRY_US, fetch_news, reader);
        return;
    }
    for (int32_t i = 0; i < reader->topic->count; i++)
        reader->wanted[i].end = reader->topic->logs[i].end;
    if (reader->companion)
        reader->companion_wanted.end = reader->companion->end;
    descriptor_set_readable(reader->descriptor);
}

static void on_append(struct follower *follower)
{
    timeline_after(cluster_latency_us(), fetch_news,
                   CONTAINER_OF(follower, struct kafka_reader, follower));
}

static void note_ends(struct kafka_reader *reader)
{
    for (int32_t i = 0; i < reader->topic->count; i++)
        reader->wanted[i].end = reader->noted_end[i] = reader->topic->logs[i].end;
}

int kafka_reader_open(const struct kafka_options *options, const char *topic,
                      enum reader_start start, struct kafka_reader **ret_reader, struct error *err)
{
    if (cluster_round_trip(options, err) < 0)
        return -1;
    struct kafka_reader *reader = *ret_reader = NEW(struct kafka_reader);
    *reader = (struct kafka_reader){ current_process(), *options, cluster_topic(topic),
                                     .follower.on_append = on_append,
                                     .descriptor = descriptor_new(NULL) };
    note_ends(reader);
    for (int32_t i = 0; i < reader->topic->count; i++)
        if (start == READ_FROM_END || start == READ_NOTHING)
            reader->wanted[i].first = reader->wanted[i].end;
    if (start == READ_AND_FOLLOW)
        list_append(&reader->topic->followers, &reader->follower.link);
    return 0;
}

static void on_companion_append(struct follower *follower)
{
    on_append(&CONTAINER_OF(follower, struct kafka_reader, companion_follower)->follower);
}

int kafka_reader_add_companion(struct kafka_reader *reader, const char *topic, int64_t offset,
                               struct error *err)
{
    if (cluster_round_trip(&reader->options, err) < 0)
        return -1;
    reader->companion = cluster_topic(topic)->logs;
    reader->companion_wanted = (struct kafka_range){ offset, offset };
    reader->companion_follower.on_append = on_companion_append;
    list_append(&cluster_topic(topic)->followers, &reader->companion_follower.link);
    on_append(&reader->follower);
    return 0;
}

void kafka_reader_free(struct kafka_reader *reader)
{
    if (!reader)
        return;
    link_remove(&reader->follower.link);
    link_remove(&reader->companion_follower.link);
    descriptor_close(reader->descriptor);
}

struct json *kafka_reader_ends(const struct kafka_reader *reader)
{
    struct json *ends = json_new_array();
    for (int32_t i = 0; i < reader->topic->count; i++)
        json_append(ends, json_new_integer(reader->wanted[i].end));
    return ends;
}

int32_t kafka_reader_partitions(const struct kafka_reader *reader)
{
    return reader->topic->count;
}

struct kafka_range kafka_reader_range(const struct kafka_reader *reader, int32_t partition)
{
    return (struct kafka_range){ 0, reader->noted_end[partition] };
}

int kafka_reader_find_time(struct kafka_reader *reader, int64_t unix_ms, int64_t **ret_offsets,
                           struct error *err)
{
    if (cluster_round_trip(&reader->options, err) < 0)
        return -1;
    int64_t *offsets = *ret_offsets = memory_zeroed((size_t)reader->topic->count, sizeof *offsets);
    for (int32_t i = 0; i < reader->topic->count; i++) {
        const struct log *log = &reader->topic->logs[i];
        while (offsets[i] < reader->noted_end[i] &&
               (offsets[i] >= log->end || log->records[offsets[i]]->timestamp_ms < unix_ms))
            offsets[i]++;
    }
    return 0;
}

int kafka_reader_select(struct kafka_reader *reader, int32_t partition, struct kafka_range range,
                        struct error *err)
{
    (void)err;
    reader->wanted[partition] = range;
    reader->fetched = 0;
    return 0;
}

int kafka_reader_fd(struct kafka_reader *reader)
{
    return reader->descriptor->fd;
}

void kafka_reader_clear_fd(struct kafka_reader *reader)
{
    reader->descriptor->is_readable = false;
}

void kafka_reader_rest(struct kafka_reader *reader)
{
    reader->fetched = 0;
}

int kafka_reader_catch_up(struct kafka_reader *reader, struct error *err)
{
    if (cluster_round_trip(&reader->options, err) < 0)
        return -1;
    note_ends(reader);
    return 0;
}

/* The partition that gives the next record, or -1. */
static int32_t next_partition(const struct kafka_reader *reader)
{
    for (int32_t i = 0; i < reader->topic->count; i++)
        if (reader->wanted[i].first < reader->wanted[i].end)
            return i;
    return -1;
}

bool kafka_reader_is_at_noted_end(const struct kafka_reader *reader)
{
    for (int32_t i = 0; i < reader->topic->count; i++)
        if (reader->wanted[i].first < reader->noted_end[i])
            return false;
    return true;
}

int kafka_reader_next(struct kafka_reader *reader, int timeout_ms, struct kafka_record **ret_record,
                      struct error *err)
{
    (void)timeout_ms;
    int32_t partition = next_partition(reader);
    *ret_record = NULL;
    if (partition < 0 && reader->companion_wanted.first < reader->companion_wanted.end)
        *ret_record =
            kafka_record_copy(reader->companion->records[reader->companion_wanted.first++]);
    if (partition < 0)
        return 0;
    const struct log *log = &reader->topic->logs[partition];
    if (reader->wanted[partition].first >= log->end)
        return error_set(err, ERR_SYSTEM, "cannot read a topic: Offset out of range");
    *ret_record = kafka_record_copy(log->records[reader->wanted[partition].first++]);
    return 0;
}

int kafka_reader_next_noted(struct kafka_reader *reader, struct kafka_record **ret_record,
                            struct error *err)
{
    if (next_partition(reader) >= 0 && reader->fetched-- == 0) {
        reader->fetched = 0;
        if (cluster_round_trip(&reader->options, err) < 0)
            return -1;
        reader->fetched = RECORDS_PER_FETCH;
    }
    return kafka_reader_next(reader, 0, ret_record, err);
}

struct kafka_ends {
    const struct kafka_options *options;
};

int kafka_ends_open(const struct kafka_options *options, struct kafka_ends **ret_ends,
                    struct error *err)
{
    if (cluster_round_trip(options, err) < 0)
        return -1;
    *ret_ends = NEW(struct kafka_ends);
    (*ret_ends)->options = options;
    return 0;
}

void kafka_ends_free(struct kafka_ends *ends)
{
    free(ends);
}

int kafka_ends_of_topic(struct kafka_ends *ends, const char *topic, struct json **ret_offsets,
                        struct error *err)
{
    if (cluster_round_trip(ends->options, err) < 0)
        return -1;
    const struct cluster_topic *found = cluster_topic(topic);
    *ret_offsets = json_new_array();
    for (int32_t i = 0; i < found->count; i++)
        json_append(*ret_offsets, json_new_integer(found->logs[i].end));
    return 0;
}

int kafka_end_of_first(struct kafka_ends *ends, const char *topic, int64_t *ret_offset,
                       struct error *err)
{
    if (cluster_round_trip(ends->options, err) < 0)
        return -1;
    *ret_offset = cluster_topic(topic)->logs[0].end;
    return 0;
}

int kafka_longest_retention(const struct kafka_options *options, const struct strings *topics,
                            int64_t *ret_ms, struct error *err)
{
    (void)topics;
    *ret_ms = 7 * MS_PER_DAY;
    return cluster_round_trip(options, err);
}

int kafka_find_deleting(const struct kafka_options *options, const struct strings *topics,
                        struct strings *deleting, struct error *err)
{
    (void)options, (void)topics, (void)deleting, (void)err;
    return 0;
}
