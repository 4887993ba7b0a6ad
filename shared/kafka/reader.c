#include "shared/kafka/reader.h"

#include <stdlib.h>

#include "shared/kafka/query.h"

#define NUDGE_AFTER_MS 1

struct position {
    struct kafka_range held;
    int64_t next;
    int64_t end;
    bool started;
    bool is_exhausted; /* The broker has said that nothing follows `next`. */
};

struct kafka_reader {
    struct client client;
    rd_kafka_topic_t *topic;
    rd_kafka_topic_t *companion; /* May be NULL. */
    rd_kafka_queue_t *queue;
    struct position *positions;
    int32_t partitions;
    bool is_selective;
    bool follows;
    size_t bytes_since_nudge;
};

static const char *const defaults[] = {
    "fetch.wait.max.ms=20",        "fetch.error.backoff.ms=100",
    "queued.min.messages=1000000", "queued.max.messages.kbytes=8192",
    "fetch.max.bytes=8000000",     NULL,
};
static const char *const following[] = { "fetch.wait.max.ms=500", "fetch.error.backoff.ms=100",
                                         NULL };

/* For each partition: its first offset that is not before a time, or one of its ends. The caller
 * frees the array, even after a failure. */
static int look_up(struct kafka_reader *reader, int64_t when, int64_t **ret_offsets,
                   struct error *err)
{
    *ret_offsets = memory_zeroed((size_t)reader->partitions, sizeof **ret_offsets);
    struct client_wait wait = client_wait_begin(&reader->client, "find a partition's offsets");
    rd_kafka_resp_err_t code = query_offsets(&wait, rd_kafka_topic_name(reader->topic),
                                             reader->partitions, when, *ret_offsets);
    return code ? client_fail(&reader->client, code, wait.action, err) : 0;
}

static int note_ends(struct kafka_reader *reader, struct error *err)
{
    AUTO_FREE int64_t *firsts = NULL;
    AUTO_FREE int64_t *ends = NULL;
    if (look_up(reader, RD_KAFKA_OFFSET_BEGINNING, &firsts, err) < 0 ||
        look_up(reader, RD_KAFKA_OFFSET_END, &ends, err) < 0)
        return -1;
    for (int32_t partition = 0; partition < reader->partitions; partition++) {
        struct position *position = &reader->positions[partition];
        position->held = (struct kafka_range){ firsts[partition], ends[partition] };
        position->is_exhausted &= ends[partition] == position->end;
        position->end = ends[partition];
        if (position->next < firsts[partition])
            position->next = firsts[partition];
    }
    return 0;
}

static int start_partition(struct kafka_reader *reader, int32_t partition, struct error *err)
{
    struct position *position = &reader->positions[partition];
    if (rd_kafka_consume_start_queue(reader->topic, partition, position->next, reader->queue) < 0)
        return client_fail(&reader->client, rd_kafka_last_error(), "read a partition", err);
    position->started = true;
    position->is_exhausted = false;
    return 0;
}

static void stop_partition(struct kafka_reader *reader, int32_t partition)
{
    if (reader->positions[partition].started)
        rd_kafka_consume_stop(reader->topic, partition);
    reader->positions[partition].started = false;
}

static int start_added_partitions(struct kafka_reader *reader, struct error *err)
{
    struct client_wait wait = client_wait_begin(&reader->client, "list a topic's partitions");
    int32_t count = 0;
    rd_kafka_resp_err_t code;
    do
        code =
            query_leaders(&reader->client, rd_kafka_topic_name(reader->topic), wait.try_ms, &count);
    while (client_wait_again(&wait, code));
    if (code)
        return client_fail(&reader->client, code, wait.action, err);

    if (count > reader->partitions)
        reader->positions =
            memory_resize(reader->positions, (size_t)count, sizeof *reader->positions);
    while (reader->partitions < count) {
        int32_t added = reader->partitions++;
        reader->positions[added] = (struct position){ 0 };
        if (start_partition(reader, added, err) < 0)
            return -1;
    }
    return 0;
}

int kafka_reader_open(const struct kafka_options *options, const char *topic,
                      enum reader_start start, struct kafka_reader **ret_reader, struct error *err)
{
    AUTO(kafka_reader_free) struct kafka_reader *reader = NEW(struct kafka_reader);
    if (client_start_reading(&reader->client, options,
                             start == READ_AND_FOLLOW ? following : defaults, err) < 0 ||
        client_count_partitions(&reader->client, topic, &reader->partitions, err) < 0)
        return -1;

    reader->topic = memory_checked(rd_kafka_topic_new(reader->client.handle, topic, NULL));
    reader->queue = rd_kafka_queue_new(reader->client.handle);
    reader->positions = memory_zeroed((size_t)reader->partitions, sizeof *reader->positions);
    if (note_ends(reader, err) < 0)
        return -1;
    for (int32_t partition = 0; partition < reader->partitions; partition++) {
        if (start == READ_FROM_END || start == READ_NOTHING)
            reader->positions[partition].next = reader->positions[partition].end;
        if (start != READ_NOTHING && start_partition(reader, partition, err) < 0)
            return -1;
    }
    reader->is_selective = start == READ_NOTHING;
    reader->follows = start == READ_FROM_END || start == READ_AND_FOLLOW;
    *ret_reader = TAKE(reader);
    return 0;
}

struct json *kafka_reader_ends(const struct kafka_reader *reader)
{
    struct json *ends = json_new_array();
    for (int32_t partition = 0; partition < reader->partitions; partition++)
        json_append(ends, json_new_integer(reader->positions[partition].end));
    return ends;
}

int32_t kafka_reader_partitions(const struct kafka_reader *reader)
{
    return reader->partitions;
}

struct kafka_range kafka_reader_range(const struct kafka_reader *reader, int32_t partition)
{
    return reader->positions[partition].held;
}

int kafka_reader_find_time(struct kafka_reader *reader, int64_t unix_ms, int64_t **ret_offsets,
                           struct error *err)
{
    AUTO_FREE int64_t *found = NULL;
    if (unix_ms > 0 && look_up(reader, unix_ms, &found, err) < 0)
        return -1;
    int64_t *offsets = memory_zeroed((size_t)reader->partitions, sizeof *offsets);
    for (int32_t partition = 0; partition < reader->partitions; partition++) {
        struct kafka_range held = reader->positions[partition].held;
        int64_t offset = found ? found[partition] : held.first;
        offsets[partition] = offset < 0 || offset > held.end ? held.end : offset;
    }
    *ret_offsets = offsets;
    return 0;
}

int kafka_reader_select(struct kafka_reader *reader, int32_t partition, struct kafka_range range,
                        struct error *err)
{
    stop_partition(reader, partition);
    reader->positions[partition].next = range.first;
    reader->positions[partition].end = range.end;
    return range.first < range.end ? start_partition(reader, partition, err) : 0;
}

int kafka_reader_fd(struct kafka_reader *reader)
{
    client_watch(&reader->client, reader->queue);
    return reader->client.wake_fd;
}

void kafka_reader_clear_fd(struct kafka_reader *reader)
{
    client_clear_wake(&reader->client);
}

int kafka_reader_add_companion(struct kafka_reader *reader, const char *topic, int64_t offset,
                               struct error *err)
{
    if (client_count_partitions(&reader->client, topic, NULL, err) < 0)
        return -1;
    reader->companion = memory_checked(rd_kafka_topic_new(reader->client.handle, topic, NULL));
    if (rd_kafka_consume_start_queue(reader->companion, 0, offset, reader->queue) < 0)
        return client_fail(&reader->client, rd_kafka_last_error(), "read a partition", err);
    return 0;
}

void kafka_reader_rest(struct kafka_reader *reader)
{
    for (int32_t partition = 0; reader->positions && partition < reader->partitions; partition++)
        stop_partition(reader, partition);
}

int kafka_reader_catch_up(struct kafka_reader *reader, struct error *err)
{
    rd_kafka_poll(reader->client.handle, 0);
    if ((reader->follows && start_added_partitions(reader, err) < 0) || note_ends(reader, err) < 0)
        return -1;
    for (int32_t partition = 0; partition < reader->partitions; partition++) {
        const struct position *position = &reader->positions[partition];
        if (!position->started && position->next < position->end &&
            start_partition(reader, partition, err) < 0)
            return -1;
    }
    return 0;
}

void kafka_reader_free(struct kafka_reader *reader)
{
    if (!reader)
        return;
    kafka_reader_rest(reader);
    if (reader->companion) {
        rd_kafka_consume_stop(reader->companion, 0);
        rd_kafka_topic_destroy(reader->companion);
    }
    if (reader->queue) {
        rd_kafka_queue_io_event_enable(reader->queue, -1, NULL, 0);
        rd_kafka_queue_destroy(reader->queue);
    }
    if (reader->topic)
        rd_kafka_topic_destroy(reader->topic);
    client_done(&reader->client);
    free(reader->positions);
    free(reader);
}

/* librdkafka fetches again by itself after an outage. */
static bool is_harmless(rd_kafka_resp_err_t code)
{
    return code == RD_KAFKA_RESP_ERR__PARTITION_EOF || client_is_outage(code);
}

/* Offsets have holes, so only the end-of-partition mark may show that the end is passed. */
static void advance(struct kafka_reader *reader, const rd_kafka_message_t *message)
{
    if ((message->err && message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF) ||
        (reader->companion && message->rkt == reader->companion))
        return;
    struct position *position = &reader->positions[message->partition];
    position->next = message->offset + !message->err;
    position->is_exhausted = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
}

int kafka_reader_next(struct kafka_reader *reader, int timeout_ms, struct kafka_record **ret_record,
                      struct error *err)
{
    *ret_record = NULL;
    rd_kafka_message_t *fetched = rd_kafka_consume_queue(reader->queue, timeout_ms);
    /* Whoever does not wait goes by the descriptor, and so must learn when the queue is empty. */
    while (fetched && timeout_ms == 0 && is_harmless(fetched->err)) {
        advance(reader, fetched);
        rd_kafka_message_destroy(fetched);
        fetched = rd_kafka_consume_queue(reader->queue, 0);
    }
    if (!fetched) {
        rd_kafka_poll(reader->client.handle, 0);
        return 0;
    }
    AUTO_MESSAGE *message = fetched;
    if (client_is_denial(message->err))
        return client_deny(&reader->client, "Read", "topic",
                           rd_kafka_topic_name(message->rkt ? message->rkt : reader->topic), err);
    if (message->err && !is_harmless(message->err))
        return client_fail(&reader->client, message->err, "read a topic", err);

    advance(reader, message);
    if (!message->err)
        *ret_record = client_copy_message(message);
    return 0;
}

bool kafka_reader_is_at_noted_end(const struct kafka_reader *reader)
{
    for (int32_t partition = 0; partition < reader->partitions; partition++)
        if (reader->positions[partition].next < reader->positions[partition].end)
            return false;
    return true;
}

/* Once its queue has been full, old librdkafka sleeps for up to a second, unless a request wakes
 * it. */
static void nudge(struct kafka_reader *reader)
{
    AUTO_PARTITIONS *list = query_list_partitions(rd_kafka_topic_name(reader->topic),
                                                  reader->partitions, RD_KAFKA_OFFSET_END);
    rd_kafka_offsets_for_times(reader->client.handle, list, NUDGE_AFTER_MS);
    reader->bytes_since_nudge = 0;
}

/* A partition that ends before its noted end has lost records, and no waiting brings them back. */
static int bear_silence(struct kafka_reader *reader, struct client_wait *wait, struct error *err)
{
    rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR__TIMED_OUT;
    for (int32_t partition = 0; partition < reader->partitions; partition++) {
        const struct position *position = &reader->positions[partition];
        if (position->is_exhausted && position->next < position->end)
            code = RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE;
    }
    return client_wait_goes_on(wait, code) ? 0
                                           : client_fail(&reader->client, code, wait->action, err);
}

int kafka_reader_next_noted(struct kafka_reader *reader, struct kafka_record **ret_record,
                            struct error *err)
{
    struct client_wait wait = client_wait_begin(&reader->client, "read a topic");
    while (!kafka_reader_is_at_noted_end(reader)) {
        AUTO_FREE struct kafka_record *record = NULL;
        bool may_sleep = reader->bytes_since_nudge > MIB;
        if (kafka_reader_next(reader, may_sleep ? NUDGE_AFTER_MS : 100, &record, err) < 0)
            return -1;
        if (!record && may_sleep)
            nudge(reader);
        if (!record && bear_silence(reader, &wait, err) < 0)
            return -1;
        if (!record)
            continue;
        reader->bytes_since_nudge += kafka_record_bytes(record);
        struct position *position = &reader->positions[record->partition];
        if (reader->is_selective && position->next >= position->end)
            stop_partition(reader, record->partition);
        if (record->offset < position->end || reader->follows) {
            *ret_record = TAKE(record);
            return 0;
        }
        position->next = position->end; /* After a rest, catching up reads this one again. */
        wait = client_wait_begin(&reader->client, wait.action);
    }
    *ret_record = NULL;
    return 0;
}

int kafka_read_one(const struct kafka_options *options, const char *topic, int64_t partition,
                   int64_t offset, struct kafka_record **ret_record, struct error *err)
{
    AUTO(kafka_reader_free) struct kafka_reader *reader = NULL;
    *ret_record = NULL;
    if (kafka_reader_open(options, topic, READ_NOTHING, &reader, err) < 0)
        return -1;
    if (partition < 0 || partition >= reader->partitions)
        return 0;
    struct kafka_range held = reader->positions[partition].held;
    if (offset < held.first || offset >= held.end)
        return 0;
    if (kafka_reader_select(reader, (int32_t)partition, (struct kafka_range){ offset, offset + 1 },
                            err) < 0)
        return -1;
    return kafka_reader_next_noted(reader, ret_record, err);
}
