#include "shared/record/saved_record.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/format/base64.h"
#include "shared/format/number.h"
#include "shared/record/envelope.h"
#include "shared/record/tick.h"

/* JSON spells most control characters with six bytes, so base64 is the shorter form for them. */
static bool is_plain_text(struct slice bytes)
{
    for (size_t i = 0; i < bytes.size; i++) {
        unsigned char byte = (unsigned char)bytes.data[i];
        if (byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r')
            return false;
    }
    return utf8_is_valid(bytes);
}

static struct json *write_bytes(struct slice bytes)
{
    if (!bytes.data)
        return json_new_null();
    return is_plain_text(bytes) ? json_new_bytes(bytes) : envelope_wrap_bytes(bytes);
}

struct json *saved_record_write(const struct kafka_record *record)
{
    struct json *line = json_new_object();
    json_put_string(line, "schema", SAVED_RECORD_SCHEMA);
    json_put_string(line, "topic", record->topic);
    json_put_integer(line, "partition", record->partition);
    json_put_integer(line, "offset", record->offset);
    json_put_integer(line, "timestamp", record->timestamp_ms);
    json_add(line, "key", write_bytes(record->key));
    json_add(line, "value", write_bytes(record->value));
    struct json *headers = json_add(line, "headers", json_new_array());
    for (size_t i = 0; i < record->header_count; i++) {
        struct json *header = json_append(headers, json_new_object());
        json_add(header, "name", write_bytes(slice_of(record->headers[i].name)));
        json_add(header, "value", write_bytes(record->headers[i].value));
    }
    if (record->form == RECORD_DECODED)
        json_put_boolean(line, "decoded", true);
    return line;
}

bool saved_record_is_meant(const struct json *line)
{
    const char *schema = json_get_string(line, "schema");
    return schema && text_after(schema, SAVED_RECORD_FAMILY);
}

int saved_record_read_bytes(const struct json *written, const char *what, struct buffer *out,
                            struct error *err)
{
    const char *encoded = json_count(written) == 1 ? json_get_string(written, "base64") : NULL;
    if (json_string(written))
        json_add_bytes_to(out, json_string(written));
    else if (!encoded)
        return error_set(err, ERR_INVALID_REQUEST,
                         "%s is %s; write its bytes as a string, or as {\"base64\": \"...\"}", what,
                         json_type_name(json_type(written)));
    else if (!base64_decode(out, encoded))
        return error_set(err, ERR_INVALID_REQUEST, "%s is not valid base64", what);
    return 0;
}

/* `blocks` owns what the slice points to, and a NUL after that. */
static int read_part(const struct json *written, const char *what, struct strings *blocks,
                     struct slice *ret_bytes, struct error *err)
{
    AUTO_BUFFER struct buffer bytes = { 0 };
    if (!json_is_set(written))
        return 0;
    if (saved_record_read_bytes(written, what, &bytes, err) < 0)
        return -1;
    *ret_bytes = buffer_slice(&bytes);
    strings_add_owned(blocks, memory_copy(ret_bytes->data, ret_bytes->size));
    ret_bytes->data = blocks->items[blocks->count - 1];
    return 0;
}

/* `item` is a member of an object of headers, or an element of a list of them. */
static int read_header(const struct json *item, bool is_member, struct strings *blocks,
                       struct kafka_header *header, struct error *err)
{
    AUTO_JSON struct json *key = is_member ? json_new_string(json_key(item)) : NULL;
    struct slice name = { 0 };
    if (read_part(is_member ? key : json_get(item, "name"), "a header's name", blocks, &name, err) <
        0)
        return -1;
    if (!name.data || strlen(name.data) != name.size)
        return error_set(err, ERR_INVALID_REQUEST, "each header needs a `name`, without NUL");
    header->name = name.data;
    AUTO_FREE char *what = string_format("the header %.100s", name.data);
    return read_part(is_member ? item : json_get(item, "value"), what, blocks, &header->value, err);
}

static int read_number(const struct json *line, const char *name, int64_t least, int64_t most,
                       int64_t *number, struct error *err)
{
    if (!json_is_set(json_get(line, name)))
        return 0;
    /* Some clients give offsets as strings, and some tools write 17 as 17.0. */
    const char *text = json_text(json_get(line, name));
    if (!text || !json_is_number_text(text) || !number_to_integer(text, number) ||
        *number < least || *number > most)
        return error_set(err, ERR_INVALID_REQUEST,
                         "`%s` must be a whole number from %" PRId64 " to %" PRId64, name, least,
                         most);
    return 0;
}

/* No line may pass for the tick of a schedule. Kafka's timestamp is -1 where there is none. */
static int read_place(const struct json *line, struct kafka_record *record, struct error *err)
{
    int64_t partition = record->partition;
    if (read_number(line, "partition", 0, TICK_PARTITION - 1, &partition, err) < 0 ||
        read_number(line, "offset", 0, INT64_MAX, &record->offset, err) < 0 ||
        read_number(line, "timestamp", INT64_MIN, INT64_MAX, &record->timestamp_ms, err) < 0)
        return -1;
    record->partition = (int32_t)partition;
    return 0;
}

int saved_record_read(const struct json *line, const struct kafka_record *fallback,
                      struct kafka_record **ret_record, struct error *err)
{
    const char *schema = json_get_string(line, "schema");
    const struct json *listed = json_get(line, "headers");
    bool has_members = json_type(listed) == JSON_OBJECT;
    if (schema && !text_equal(schema, SAVED_RECORD_SCHEMA))
        return error_set(err, ERR_INVALID_REQUEST,
                         "the line is a %.60s, and this release reads " SAVED_RECORD_SCHEMA
                         "; upgrade, or save the record again",
                         schema);
    if (!json_get(line, "value"))
        return error_set(err, ERR_INVALID_REQUEST,
                         "the line has no `value`; that of a tombstone is null");
    if (json_is_set(listed) && !has_members && json_type(listed) != JSON_ARRAY)
        return error_set(err, ERR_INVALID_REQUEST,
                         "`headers` is %s; write it as {\"NAME\": \"VALUE\"}",
                         json_type_name(json_type(listed)));

    AUTO_STRINGS struct strings blocks = { 0 };
    AUTO_FREE struct kafka_header *headers = memory_zeroed(json_count(listed) + 1, sizeof *headers);
    struct kafka_record record = *fallback;
    record.headers = headers;
    if (json_is_true(json_get(line, "decoded")))
        record.form = RECORD_DECODED;
    if (read_place(line, &record, err) < 0 ||
        read_part(json_get(line, "key"), "`key`", &blocks, &record.key, err) < 0 ||
        read_part(json_get(line, "value"), "`value`", &blocks, &record.value, err) < 0)
        return -1;
    JSON_FOR_EACH(item, listed)
        if (read_header(item, has_members, &blocks, &headers[record.header_count++], err) < 0)
            return -1;
    *ret_record = kafka_record_copy(&record);
    return 0;
}
