#include "shared/record/context.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/crypto/digest.h"
#include "shared/format/base64.h"

static const char *const attributes[] = { "id", "source", "type" };

static bool is_hex_field(const char *text, size_t digits, bool may_be_zero)
{
    return strspn(text, "0123456789abcdef") == digits &&
           (may_be_zero || strspn(text, "0") < digits);
}

/* VERSION-TRACE-PARENT-FLAGS. A later version may go on, and is read as far as 00 goes. */
static void read_traceparent(struct slice given, struct context *context)
{
    char text[TRACEPARENT_BYTES + 1] = "";
    given = text_trim(given);
    if (*context->traceparent || given.size < TRACEPARENT_BYTES)
        return;
    memcpy(text, given.data, TRACEPARENT_BYTES);
    bool ends_well = given.size == TRACEPARENT_BYTES ||
                     (!text_after(text, "00") && given.data[TRACEPARENT_BYTES] == '-');
    if (ends_well && !text_after(text, "ff") && text[2] == '-' && text[35] == '-' &&
        text[52] == '-' && is_hex_field(text, 2, true) && is_hex_field(text + 3, 32, false) &&
        is_hex_field(text + 36, 16, false) && is_hex_field(text + 53, 2, true)) {
        text[0] = text[1] = '0';
        memcpy(context->traceparent, text, sizeof text);
    }
}

static void read_trace(struct slice parent, struct slice state, struct context *context)
{
    bool had_one = *context->traceparent;
    read_traceparent(parent, context);
    bool is_sound = state.size > 0 && state.size <= TRACESTATE_BYTES_MAX;
    for (size_t i = 0; i < state.size; i++)
        is_sound &= state.data[i] >= ' ' && state.data[i] <= '~';
    if (!had_one && *context->traceparent && is_sound)
        context->tracestate = memory_copy(state.data, state.size);
}

/* `values` are the bytes of headers, or else strings of a tree. */
static void read_event(const struct slice values[ARRAY_LENGTH(attributes)], bool are_headers,
                       struct context *context)
{
    AUTO_JSON struct json *event = json_new_object();
    for (size_t i = 0; i < ARRAY_LENGTH(attributes); i++) {
        if (values[i].size == 0 || values[i].size > EVENT_ATTRIBUTE_BYTES_MAX ||
            (are_headers ? !utf8_is_valid(values[i]) : json_text_has_nul(values[i].data)))
            return;
        json_add(event, attributes[i],
                 are_headers ? json_new_bytes(values[i]) : json_new_string(values[i].data));
    }
    if (!context->event)
        context->event = TAKE(event);
}

void context_read_headers(const struct kafka_record *record, struct context *context)
{
    if (record->header_count == 0)
        return;
    read_trace(kafka_record_header(record, HEADER_TRACEPARENT),
               kafka_record_header(record, HEADER_TRACESTATE), context);
    read_trace(kafka_record_header(record, "ce_" HEADER_TRACEPARENT),
               kafka_record_header(record, "ce_" HEADER_TRACESTATE), context);
    if (kafka_record_header(record, "ce_specversion").data)
        read_event((struct slice[]){ kafka_record_header(record, "ce_id"),
                                     kafka_record_header(record, "ce_source"),
                                     kafka_record_header(record, "ce_type") },
                   true, context);
}

int context_check_event(const struct kafka_record *record, const struct context *context,
                        struct error *err)
{
    if (context->event || !kafka_record_header(record, "ce_specversion").data)
        return 0;
    return error_set(err, ERR_INVALID_REQUEST,
                     "a CloudEvent needs the headers ce_id, ce_source and ce_type, as text of at "
                     "most %d bytes each, or its repeats cannot be told",
                     EVENT_ATTRIBUTE_BYTES_MAX);
}

bool context_is_envelope(const struct json *value)
{
    return json_type(value) == JSON_OBJECT && json_get(value, "specversion");
}

void context_read_envelope(const struct json *envelope, struct context *context)
{
    struct slice values[ARRAY_LENGTH(attributes)];
    for (size_t i = 0; i < ARRAY_LENGTH(attributes); i++)
        values[i] = slice_of(json_get_string(envelope, attributes[i]));
    read_event(values, false, context);
    read_trace(slice_of(json_get_string(envelope, HEADER_TRACEPARENT)),
               slice_of(json_get_string(envelope, HEADER_TRACESTATE)), context);
}

int context_unwrap(struct json *envelope, struct json **ret_data, struct error *err)
{
    DONE(context_done) struct context context = { 0 };
    context_read_envelope(envelope, &context);
    if (!context.event || !text_after(json_get_string(envelope, "specversion"), "1."))
        return error_set(err, ERR_INVALID_REQUEST,
                         "a CloudEvent needs the specversion \"1.0\", and an id, a source and a "
                         "type of at most %d bytes each",
                         EVENT_ATTRIBUTE_BYTES_MAX);
    if (json_type(json_get(envelope, "data")) == JSON_OBJECT) {
        *ret_data = json_remove(envelope, "data");
        return 0;
    }

    /* Some libraries send JSON as bytes, or as a string. */
    AUTO_BUFFER struct buffer bytes = { 0 };
    const char *encoded = json_get_string(envelope, "data_base64");
    if (json_get_string(envelope, "data"))
        json_add_bytes_to(&bytes, json_get_string(envelope, "data"));
    else if (!encoded || !base64_decode(&bytes, encoded))
        return error_set(err, ERR_INVALID_REQUEST,
                         "a CloudEvent needs the request in `data`, as an object such as "
                         "{\"unit\": \"NAME\"}, or in `data_base64`");
    if (json_parse_data(utf8_skip_mark(buffer_slice(&bytes)), ret_data, err) < 0)
        return error_wrap(err, ERR_INVALID_REQUEST, "the CloudEvent's data is not valid JSON");
    return 0;
}

void context_describe(const struct context *context, struct json *record)
{
    json_free(json_remove(record, HEADER_TRACEPARENT));
    json_free(json_remove(record, "cloudevent"));
    if (*context->traceparent)
        json_add(record, HEADER_TRACEPARENT, json_new_string(context->traceparent));
    if (context->event)
        json_add(record, "cloudevent", json_copy(context->event));
}

/* Receipts depend on it, so it can never change. */
char *context_event_key(const struct context *context)
{
    if (!context->event)
        return NULL;
    AUTO_JSON struct json *identity = json_new_array();
    json_append(identity, json_copy(json_get(context->event, "source")));
    json_append(identity, json_copy(json_get(context->event, "id")));
    return string_format("cloudevent-%s", digest_of_json(identity).text);
}

void context_done(struct context *context)
{
    free(context->tracestate);
    json_free(context->event);
    *context = (struct context){ 0 };
}
