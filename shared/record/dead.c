#include "shared/record/dead.h"

#include <inttypes.h>

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/record/parent.h"
#include "shared/record/run_id.h"
#include "shared/record/trailer.h"

#define DEAD_SCHEMA "runfleet.dead/1"
#define HEADER_REASON "runfleet-reason"
#define HEADER_MESSAGE "runfleet-message"
#define HEADER_CONTENT "runfleet-content"
/* A compacted topic takes no record without a key, so a letter may have one that its record lacked.
 */
#define HEADER_KEY "runfleet-key"

struct kafka_record *dead_letter_record(const struct dead_letter *dead, const char *topic)
{
    const struct kafka_record *original = dead->original;
    struct digits partition = text_of_integer(original->partition);
    struct digits offset = text_of_integer(original->offset);
    struct digits timestamp = text_of_integer(original->timestamp_ms);
    /* The message may quote a lone surrogate, or end within a character. The header is UTF-8. */
    AUTO_JSON struct json *repaired = json_new_string(dead->cause->message);
    AUTO_BUFFER struct buffer message = { 0 };
    json_add_bytes_to(&message, json_string(repaired));
    const struct kafka_header ours[] = {
        { HEADER_SCHEMA, slice_of(DEAD_SCHEMA) },
        { HEADER_RUN_ID, slice_of(dead->run_id) },
        { HEADER_REASON, slice_of(error_name(dead->cause->code)) },
        { HEADER_MESSAGE, buffer_slice(&message) },
        { HEADER_SOURCE_TOPIC, slice_of(original->topic) },
        { HEADER_SOURCE_PARTITION, slice_of(partition.text) },
        { HEADER_SOURCE_OFFSET, slice_of(offset.text) },
        { HEADER_SOURCE_TIMESTAMP, slice_of(timestamp.text) },
        { HEADER_CONTENT, slice_of(dead->omits_content ? "omitted" : "whole") },
        { HEADER_KEY, slice_of(original->key.data ? "source" : "none") },
        { "runfleet-result", dead->result },
    };
    struct kafka_record record =
        dead->omits_content ? (struct kafka_record){ .value = slice_of("") } : *original;
    record.topic = topic;
    return trailer_append_lasting(&record, ours, ARRAY_LENGTH(ours) - !dead->result.data);
}

static void put_header(struct json *object, const char *key, const struct kafka_record *letter,
                       const char *name)
{
    AUTO_FREE char *text = trailer_text(letter, name);
    json_put_string(object, key, text);
}

struct json *dead_letter_describe(const struct kafka_record *letter)
{
    if (!(trailer_is_sound(letter, DEAD_SCHEMA) || parent_trailer_is_sound(letter, DEAD_SCHEMA)) ||
        !run_id_is_sound(kafka_record_header(letter, HEADER_RUN_ID)))
        return NULL;

    struct json *row = json_new_object();
    json_put_integer(row, "offset", letter->offset);
    json_put_string(row, "time", clock_format(letter->timestamp_ms).text);
    put_header(row, "run_id", letter, HEADER_RUN_ID);
    put_header(row, "reason", letter, HEADER_REASON);
    put_header(row, "message", letter, HEADER_MESSAGE);
    struct json *source = json_add(row, "source", json_new_object());
    put_header(source, "topic", letter, HEADER_SOURCE_TOPIC);
    json_put_integer(source, "partition", trailer_number(letter, HEADER_SOURCE_PARTITION));
    json_put_integer(source, "offset", trailer_number(letter, HEADER_SOURCE_OFFSET));
    json_put_integer(row, "bytes", (int64_t)letter->value.size);
    put_header(row, "content", letter, HEADER_CONTENT);
    const struct parent parent = parent_from_trailer(letter);
    parent_describe(&parent, row);
    return row;
}

char *dead_letter_name(const struct kafka_record *letter)
{
    return string_format("dead:%" PRId32 ":%" PRId64 ":%" PRId64, letter->partition, letter->offset,
                         letter->timestamp_ms);
}

struct kafka_record *dead_letter_open(const struct kafka_record *letter)
{
    AUTO_FREE char *key = trailer_text(letter, HEADER_KEY);
    struct kafka_record *original = trailer_remove(letter);
    if (text_equal(key, "none"))
        original->key = slice_of(NULL);
    return original;
}
