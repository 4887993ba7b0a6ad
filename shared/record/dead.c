#include "shared/record/dead.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/record/run_id.h"

#define DEAD_SCHEMA "runfleet.dead/1"
#define HEADER_SCHEMA "runfleet-schema"

static struct kafka_record *copy_with(struct kafka_record record, const struct buffer *headers)
{
    record.headers = (const struct kafka_header *)(const void *)headers->data;
    record.header_count = headers->size / sizeof *record.headers;
    return kafka_record_copy(&record);
}

struct kafka_record *dead_letter_record(const struct dead_letter *dead, const char *topic)
{
    const struct kafka_record *original = dead->original;
    AUTO_FREE char *partition = string_format("%" PRId32, original->partition);
    AUTO_FREE char *offset = string_format("%" PRId64, original->offset);
    const struct kafka_header ours[] = {
        { HEADER_SCHEMA, slice_of(DEAD_SCHEMA) },
        { HEADER_RUN_ID, slice_of(dead->run_id) },
        { "runfleet-reason", slice_of(error_name(dead->cause->code)) },
        { "runfleet-message", slice_of(dead->cause->message) },
        { "runfleet-topic", slice_of(original->topic) },
        { "runfleet-partition", slice_of(partition) },
        { "runfleet-offset", slice_of(offset) },
        { "runfleet-content", slice_of(dead->omits_content ? "omitted" : "whole") },
    };
    struct kafka_record record = dead->omits_content ? (struct kafka_record){ 0 } : *original;
    AUTO_BUFFER struct buffer headers = { 0 };
    buffer_add(&headers, record.headers, record.header_count * sizeof *ours);
    buffer_add(&headers, ours, sizeof ours);
    record.topic = topic;
    return copy_with(record, &headers);
}

/* Gives "" for one that is missing. */
static char *header_text(const struct kafka_record *record, const char *name)
{
    struct slice value = kafka_record_header(record, name);
    return value.data ? memory_copy(value.data, value.size) : string_copy("");
}

static int64_t header_number(const struct kafka_record *record, const char *name)
{
    AUTO_FREE char *text = header_text(record, name);
    int64_t number;
    return text_to_integer(text, &number) ? number : -1;
}

static void put_header(struct json *object, const char *key, const struct kafka_record *record,
                       const char *name)
{
    AUTO_FREE char *text = header_text(record, name);
    json_put_string(object, key, text);
}

struct json *dead_letter_describe(const struct kafka_record *letter)
{
    int64_t partition = header_number(letter, "runfleet-partition");
    if (!slice_equal(kafka_record_header(letter, HEADER_SCHEMA), slice_of(DEAD_SCHEMA)) ||
        !run_id_is_sound(kafka_record_header(letter, HEADER_RUN_ID)) || partition < 0 ||
        partition > INT32_MAX)
        return NULL;

    struct json *row = json_new_object();
    json_put_integer(row, "offset", letter->offset);
    json_put_string(row, "time", clock_format(letter->timestamp_ms).text);
    put_header(row, "run_id", letter, HEADER_RUN_ID);
    put_header(row, "reason", letter, "runfleet-reason");
    put_header(row, "message", letter, "runfleet-message");
    struct json *source = json_add(row, "source", json_new_object());
    put_header(source, "topic", letter, "runfleet-topic");
    json_put_integer(source, "partition", partition);
    json_put_integer(source, "offset", header_number(letter, "runfleet-offset"));
    json_put_integer(row, "bytes", (int64_t)letter->value.size);
    put_header(row, "content", letter, "runfleet-content");
    return row;
}

char *dead_letter_name(const struct kafka_record *letter)
{
    return string_format("dead:%" PRId32 ":%" PRId64 ":%" PRId64, letter->partition, letter->offset,
                         letter->timestamp_ms);
}

struct kafka_record *dead_letter_open(const struct kafka_record *letter)
{
    AUTO_FREE char *topic = header_text(letter, "runfleet-topic");
    struct kafka_record original = *letter;
    original.topic = topic;
    original.partition = (int32_t)header_number(letter, "runfleet-partition");
    while (original.header_count > 0 &&
           strcmp(original.headers[--original.header_count].name, HEADER_SCHEMA) != 0)
        continue;
    return kafka_record_copy(&original);
}

struct kafka_record *redrive_record(const struct kafka_record *original, const char *run_id,
                                    const char *origin)
{
    const struct kafka_header id = { HEADER_RUN_ID, slice_of(run_id) };
    const struct kafka_header mark = { HEADER_REDRIVE, slice_of(origin) };
    AUTO_BUFFER struct buffer headers = { 0 };
    for (size_t i = 0; i < original->header_count; i++)
        if (strcmp(original->headers[i].name, HEADER_REDRIVE) != 0)
            buffer_add(&headers, &original->headers[i], sizeof id);
    if (!slice_equal(kafka_record_header(original, HEADER_RUN_ID), id.value))
        buffer_add(&headers, &id, sizeof id);
    buffer_add(&headers, &mark, sizeof mark);
    return copy_with(*original, &headers);
}
