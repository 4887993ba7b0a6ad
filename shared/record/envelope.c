#include "shared/record/envelope.h"

#include <fnmatch.h>

#include "shared/base/map.h"
#include "shared/base/text.h"
#include "shared/format/base64.h"

#define OWN_HEADER_PREFIX "runfleet-"

const char *const envelope_members[] = { "key",       "value",  "headers",   "topic",
                                         "partition", "offset", "timestamp", NULL };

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
        if (!text_after(json_string(name), OWN_HEADER_PREFIX) &&
            !map_put(&seen, slice_of(json_string(name)), headers))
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

/* Tracing libraries, serializers and connectors add these by themselves. */
static bool describes_delivery(const char *header)
{
    static const char *const patterns[] = {
        "traceparent",
        "tracestate",
        "baggage",
        "ce_traceparent",
        "ce_tracestate",
        "b3",
        "x-b3-*",
        "uber-trace-id",
        "x-amzn-trace-id",
        "x-datadog-*",
        "dd-pathway-ctx*",
        "elasticapmtraceparent",
        "newrelic",
        "sentry-trace",
        "__key_schema_id",
        "__value_schema_id",
        "__debezium.context.*",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(patterns); i++)
        if (fnmatch(patterns[i], header, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

static void write_headers(struct buffer *out, const struct json *headers)
{
    AUTO_JSON struct json *meant = json_new_object();
    JSON_FOR_EACH(header, headers)
        if (!describes_delivery(json_key(header)))
            json_add(meant, json_key(header), json_copy(header));
    json_write(out, meant, JSON_SPACED);
}

void envelope_write_content(struct buffer *out, const struct json *value, enum envelope_part part)
{
    static const char *const kept[] = { "topic", "key", "value" };
    switch (part) {
    case ENVELOPE_NONE:
        json_write(out, value, JSON_SPACED);
        return;
    case ENVELOPE_WHOLE:
        for (size_t i = 0; i < ARRAY_LENGTH(kept); i++) {
            json_write(out, json_get(value, kept[i]), JSON_SPACED);
            buffer_add_char(out, ' ');
        }
        write_headers(out, json_get(value, "headers"));
        return;
    case ENVELOPE_HEADERS:
        write_headers(out, value);
        return;
    }
}
