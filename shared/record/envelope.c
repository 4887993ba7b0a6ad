#include "shared/record/envelope.h"

#include "shared/base/map.h"
#include "shared/base/text.h"
#include "shared/format/base64.h"

struct json *envelope_wrap_bytes(struct slice bytes)
{
    AUTO_BUFFER struct buffer encoded = { 0 };
    base64_encode(&encoded, bytes);
    struct json *wrapped = json_new_object();
    json_put_string(wrapped, "base64", buffer_text(&encoded));
    return wrapped;
}

static struct json *show_bytes(struct slice bytes)
{
    if (!bytes.data)
        return json_new_null();
    return utf8_is_valid(bytes) ? json_new_bytes(bytes) : envelope_wrap_bytes(bytes);
}

/* Of the headers that share a name the last counts, as in Kafka's own clients. */
static struct json *show_headers(const struct kafka_record *record)
{
    struct json *headers = json_new_object();
    DONE(map_done) struct map seen = { 0 };
    for (size_t i = record->header_count; i-- > 0;) {
        AUTO_JSON struct json *name = json_new_string(record->headers[i].name);
        if (!map_put(&seen, slice_of(json_string(name)), headers))
            json_add(headers, json_string(name), show_bytes(record->headers[i].value));
    }
    return headers;
}

struct json *envelope_new(const struct kafka_record *record, struct json *key, struct json *value)
{
    struct json *envelope = json_new_object();
    json_add(envelope, "key", key ? key : show_bytes(record->key));
    json_add(envelope, "value", value);
    json_add(envelope, "headers", show_headers(record));
    json_put_string(envelope, "topic", record->topic);
    json_put_integer(envelope, "partition", record->partition);
    json_put_integer(envelope, "offset", record->offset);
    json_add(envelope, "timestamp",
             record->timestamp_ms > 0 ? json_new_integer(record->timestamp_ms) : NULL);
    return envelope;
}
