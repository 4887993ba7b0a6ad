/* Protobuf's standard mapping to JSON. A function that fails has set the error, and gives NULL or
 * false. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/decode/limits.h"
#include "shared/decode/protobuf_message.h"
#include "shared/decode/protobuf_text.h"
#include "shared/decode/wtf8.h"
#include "shared/format/base64.h"
#include "shared/format/number.h"

/* The member of an object, or else the element of an array, that is being decoded. */
struct step {
    const char *key;
    size_t index;
};

struct decoding {
    const struct protobuf_schema *schema;
    size_t fields_seen;
    size_t values, text_bytes; /* Of the JSON so far. */
    struct step path[DECODED_DEPTH_MAX];
    size_t depth; /* How many steps of `path` lead to the current value. */
    struct error *err;
};

static struct json *message_json(struct decoding *decoding, const struct protobuf_type *type,
                                 struct protobuf_span parts);

/* Adds to the error where it happened. `culprit` is one step further, or NULL. */
static void locate_error(const struct decoding *decoding, const struct protobuf_field *culprit)
{
    AUTO_BUFFER struct buffer pointer = { 0 };
    AUTO_BUFFER struct buffer text = { 0 };
    for (size_t i = 0; i < decoding->depth; i++) {
        if (decoding->path[i].key)
            json_pointer_add(&pointer, decoding->path[i].key);
        else
            buffer_printf(&pointer, "/%zu", decoding->path[i].index);
    }
    if (culprit)
        json_pointer_add(&pointer, protobuf_field_key(culprit, &text));
    if (pointer.size == 0)
        return;

    struct slice start = utf8_prefix(buffer_slice(&pointer), 200);
    buffer_truncate(&text, 0);
    text_add_printable(&text, start);
    error_append(decoding->err, ", at %s%s", buffer_text(&text),
                 start.size < pointer.size ? "…" : "");
}

#define FAIL(decoding, ...)                                                                        \
    (error_record((decoding)->err, ERR_MALFORMED, 0, __VA_ARGS__), locate_error(decoding, NULL),   \
     NULL)

static bool count_text(struct decoding *decoding, size_t size)
{
    decoding->text_bytes += size;
    return decoding->text_bytes <= DECODED_BYTES_MAX ||
           FAIL(decoding, "the keys and strings pass the limit of %zu MiB",
                DECODED_BYTES_MAX / MIB);
}

static bool count_value(struct decoding *decoding)
{
    return ++decoding->values <= DECODED_VALUES_MAX ||
           FAIL(decoding, "the record has more than %zu values", DECODED_VALUES_MAX);
}

/* Whether an array or an object may start here. If so, `path` has room for a step into it. */
static bool may_nest(struct decoding *decoding)
{
    return decoding->depth < DECODED_DEPTH_MAX ||
           FAIL(decoding, "the record is nested more than %d deep", DECODED_DEPTH_MAX);
}

/* Steps to a member, or without a key to an element. Only success needs a leave(). */
static bool enter(struct decoding *decoding, const char *key, size_t index)
{
    decoding->path[decoding->depth++] = (struct step){ key, index };
    return count_value(decoding) && count_text(decoding, key ? strlen(key) : 0);
}

static void leave(struct decoding *decoding)
{
    decoding->depth--;
}

static bool read_message(struct decoding *decoding, struct protobuf_message *message,
                         struct protobuf_span parts)
{
    if (protobuf_message_read(message, parts, &decoding->fields_seen, decoding->err) == 0)
        return true;
    /* The fields of the other forms have no key in JSON. */
    locate_error(decoding, message->type->form == FORM_MESSAGE ? message->culprit : NULL);
    return false;
}

static struct json *string_json(struct decoding *decoding, struct slice text)
{
    if (!count_text(decoding, text.size))
        return NULL;
    struct json *string = wtf8_to_json(text);
    return string ? string : FAIL(decoding, "a string is not UTF-8");
}

static struct json *bytes_json(struct decoding *decoding, struct slice bytes)
{
    if (!count_text(decoding, (bytes.size + 2) / 3 * 4))
        return NULL;
    AUTO_BUFFER struct buffer text = { 0 };
    base64_encode(&text, bytes);
    return json_new_string(buffer_text(&text));
}

static struct json *double_json(double value)
{
    if (isfinite(value))
        return json_new_double(value);
    return json_new_string(isnan(value) ? "NaN" : value < 0 ? "-Infinity" : "Infinity");
}

static struct json *float_json(float value)
{
    if (!isfinite(value))
        return double_json(value);
    AUTO_BUFFER struct buffer text = { 0 };
    number_add_float(&text, value);
    return json_new_number(buffer_text(&text));
}

static struct json *enum_json(struct decoding *decoding, const struct protobuf_type *type,
                              int32_t number)
{
    if (type->form == FORM_NULL)
        return json_new_null();
    const char *name = protobuf_find_constant(type, number);
    return name ? string_json(decoding, slice_of(name)) : json_new_integer(number);
}

static int64_t unzigzag(uint64_t bits)
{
    return (int64_t)(bits >> 1) ^ -(int64_t)(bits & 1);
}

/* One value of a field, even if the field is a list. An empty span gives the default. */
static struct json *single_json(struct decoding *decoding, const struct protobuf_field *field,
                                struct protobuf_span span)
{
    struct protobuf_value value = protobuf_span_scalar(span);
    union {
        uint64_t bits;
        double value;
    } wide = { value.bits };
    union {
        uint32_t bits;
        float value;
    } narrow = { (uint32_t)value.bits };
    struct digits digits;

    switch (field->kind) {
    case PROTOBUF_INT32:
    case PROTOBUF_SFIXED32:
        return json_new_integer((int32_t)narrow.bits);
    case PROTOBUF_UINT32:
    case PROTOBUF_FIXED32:
        return json_new_integer(narrow.bits);
    case PROTOBUF_SINT32:
        return json_new_integer(unzigzag(narrow.bits));
    case PROTOBUF_INT64:
    case PROTOBUF_SFIXED64:
    case PROTOBUF_SINT64:
        digits = text_of_integer(field->kind == PROTOBUF_SINT64 ? unzigzag(wide.bits)
                                                                : (int64_t)wide.bits);
        return string_json(decoding, slice_of(digits.text));
    case PROTOBUF_UINT64:
    case PROTOBUF_FIXED64:
        snprintf(digits.text, sizeof digits.text, "%" PRIu64, wide.bits);
        return string_json(decoding, slice_of(digits.text));
    case PROTOBUF_FLOAT:
        return float_json(narrow.value);
    case PROTOBUF_DOUBLE:
        return double_json(wide.value);
    case PROTOBUF_BOOL:
        return json_new_boolean(wide.bits != 0);
    case PROTOBUF_ENUM:
        return enum_json(decoding, field->type, (int32_t)narrow.bits);
    case PROTOBUF_STRING:
        return string_json(decoding, value.bytes);
    case PROTOBUF_BYTES:
        return bytes_json(decoding, value.bytes);
    case PROTOBUF_MESSAGE:
        return message_json(decoding, field->type, span);
    case PROTOBUF_UNRESOLVED: /* A map's value that the record leaves out. */
        break;
    }
    return FAIL(decoding, "the type %.200s is not defined", field->type_name);
}

static bool add_element(struct decoding *decoding, struct json *array, size_t *count,
                        const struct protobuf_value *value)
{
    if (!enter(decoding, NULL, (*count)++))
        return false;
    struct json *element = single_json(decoding, value->field, (struct protobuf_span){ value, 1 });
    if (!element)
        return false;
    json_append(array, element);
    leave(decoding);
    return true;
}

static bool add_packed(struct decoding *decoding, struct json *array, size_t *count,
                       const struct protobuf_value *packed)
{
    struct protobuf_value value = { .field = packed->field };
    enum wire_type wire_type = protobuf_wire_type(value.field->kind);
    for (struct slice rest = packed->bytes; rest.size > 0;) {
        if (wire_read_number(&rest, wire_type, &value.bits, decoding->err) < 0) {
            locate_error(decoding, NULL);
            return false;
        }
        if (!protobuf_is_outside_enum(value.field, value.bits) &&
            !add_element(decoding, array, count, &value))
            return false;
    }
    return true;
}

static struct json *list_json(struct decoding *decoding, struct protobuf_span span)
{
    AUTO_JSON struct json *array = json_new_array();
    size_t count = 0;
    for (size_t i = 0; i < span.count; i++) {
        const struct protobuf_value *value = &span.items[i];
        if (!(value->is_packed ? add_packed : add_element)(decoding, array, &count, value))
            return NULL;
    }
    return TAKE(array);
}

struct pair {
    char *key;
    struct json *value;
};

static void pair_free(void *item)
{
    struct pair *pair = item;
    if (!pair)
        return;
    free(pair->key);
    json_free(pair->value);
    free(pair);
}

static void pairs_done(struct map *pairs)
{
    map_clear(pairs, pair_free);
}

/* Of several entries with one key, the last counts. */
static bool put_pair(struct decoding *decoding, struct map *pairs,
                     const struct protobuf_value *item)
{
    DONE(protobuf_message_done) struct protobuf_message entry = { .type = item->field->type };
    if (!read_message(decoding, &entry, (struct protobuf_span){ item, 1 }))
        return false;
    const struct protobuf_field *fields = entry.type->fields;
    struct protobuf_span span = protobuf_message_get(&entry, 2);
    if (span.count > 0 && protobuf_is_outside_enum(&fields[1], span.items->bits))
        return true;

    size_t text_bytes = decoding->text_bytes;
    AUTO_JSON struct json *key = single_json(decoding, &fields[0], protobuf_message_get(&entry, 1));
    if (!key)
        return false;
    const char *text = json_text(key) ? json_text(key) : json_is_true(key) ? "true" : "false";
    decoding->text_bytes = text_bytes; /* enter() counts the key. */
    struct json *value = enter(decoding, text, 0) ? single_json(decoding, &fields[1], span) : NULL;
    if (!value)
        return false;
    leave(decoding);

    struct pair *pair = NEW(struct pair);
    *pair = (struct pair){ string_copy(text), value };
    pair_free(map_put(pairs, slice_of(text), pair));
    return true;
}

/* The keys are sorted, since serializers write them in any order. */
static struct json *map_json(struct decoding *decoding, struct protobuf_span span)
{
    DONE(pairs_done) struct map pairs = { 0 };
    for (size_t i = 0; i < span.count; i++)
        if (!put_pair(decoding, &pairs, &span.items[i]))
            return NULL;
    struct json *object = json_new_object();
    MAP_FOR_EACH(pair, &pairs, struct pair)
        json_add(object, pair->key, TAKE(pair->value));
    return object;
}

static struct json *field_json(struct decoding *decoding, const struct protobuf_field *field,
                               struct protobuf_span span)
{
    if (field->label != LABEL_REPEATED)
        return single_json(decoding, field, span);
    if (!may_nest(decoding))
        return NULL;
    bool is_map = field->type && field->type->form == FORM_MAP_ENTRY;
    return is_map ? map_json(decoding, span) : list_json(decoding, span);
}

static bool has_distinct_keys(struct decoding *decoding, const struct json *object)
{
    DONE(map_done) struct map keys = { 0 };
    JSON_FOR_EACH(member, object) {
        if (map_put(&keys, slice_of(json_key(member)), member)) {
            enter(decoding, json_key(member), 0);
            return FAIL(decoding, "two fields have one name in JSON; give one of them a json_name");
        }
    }
    return true;
}

static bool add_members(struct decoding *decoding, const struct protobuf_message *message,
                        struct json *object)
{
    AUTO_BUFFER struct buffer scratch = { 0 };
    for (size_t i = 0; i < message->count;) {
        struct protobuf_span span = protobuf_message_span(message, i);
        const struct protobuf_field *field = span.items->field;
        const char *key = protobuf_field_key(field, &scratch);
        AUTO_JSON struct json *value =
            enter(decoding, key, 0) ? field_json(decoding, field, span) : NULL;
        if (!value)
            return false;
        leave(decoding);
        if (field->label != LABEL_REPEATED || json_first(value))
            json_add(object, key, TAKE(value));
        i += span.count;
    }
    return !message->type->keys_may_clash || has_distinct_keys(decoding, object);
}

/* Adds the fields of the message that an Any holds. A well-known type is the member "value". */
static bool add_content(struct decoding *decoding, const struct protobuf_type *type,
                        struct protobuf_span parts, struct json *object)
{
    if (type->form < FORM_WRAPPER) {
        DONE(protobuf_message_done) struct protobuf_message content = { .type = type };
        return read_message(decoding, &content, parts) && add_members(decoding, &content, object);
    }
    struct json *value = enter(decoding, "value", 0) ? message_json(decoding, type, parts) : NULL;
    if (!value)
        return false;
    leave(decoding);
    json_add(object, "value", value);
    return true;
}

static struct json *any_json(struct decoding *decoding, const struct protobuf_message *any)
{
    AUTO_JSON struct json *object = json_new_object();
    if (any->count == 0)
        return TAKE(object);

    struct slice url = protobuf_span_scalar(protobuf_message_get(any, 1)).bytes;
    const char *slash = url.size > 0 ? memrchr(url.data, '/', url.size) : NULL;
    struct slice name = slash ? slice_from(url, (size_t)(slash + 1 - url.data)) : url;
    const struct protobuf_type *type = protobuf_find_type(&decoding->schema->root, name);
    if (!type || !protobuf_is_message(type)) {
        AUTO_BUFFER struct buffer shown = { 0 };
        text_add_printable(&shown, utf8_prefix(name, 100));
        return FAIL(decoding,
                    "an Any holds the message \"%s\", which is not defined; import its file in the "
                    "schema",
                    buffer_text(&shown));
    }

    struct json *text = enter(decoding, "@type", 0) ? string_json(decoding, url) : NULL;
    if (!text)
        return NULL;
    leave(decoding);
    json_add(object, "@type", text);
    return add_content(decoding, type, protobuf_message_get(any, 2), object) ? TAKE(object) : NULL;
}

static struct json *object_json(struct decoding *decoding, const struct protobuf_message *message)
{
    AUTO_JSON struct json *object = json_new_object();
    return add_members(decoding, message, object) ? TAKE(object) : NULL;
}

/* A google.protobuf.Value. */
static struct json *dynamic_json(struct decoding *decoding, const struct protobuf_message *message)
{
    if (message->count == 0)
        return json_new_null();
    const struct protobuf_field *field = message->values->field;
    AUTO_JSON struct json *value = single_json(decoding, field, protobuf_message_span(message, 0));
    if (field->kind == PROTOBUF_DOUBLE && json_string(value))
        return FAIL(decoding, "a Value is %s, which JSON has no number for", json_string(value));
    return TAKE(value);
}

static struct json *time_json(struct decoding *decoding, const struct protobuf_message *message)
{
    int64_t seconds = (int64_t)protobuf_span_scalar(protobuf_message_get(message, 1)).bits;
    int32_t nanos = (int32_t)protobuf_span_scalar(protobuf_message_get(message, 2)).bits;
    AUTO_BUFFER struct buffer text = { 0 };
    if (message->type->form == FORM_TIMESTAMP ? protobuf_text_timestamp(&text, seconds, nanos)
                                              : protobuf_text_duration(&text, seconds, nanos))
        return string_json(decoding, buffer_slice(&text));
    return FAIL(decoding, "a %s of %" PRId64 " seconds and %" PRId32 " nanoseconds is out of range",
                message->type->name, seconds, nanos);
}

static struct json *mask_json(struct decoding *decoding, const struct protobuf_message *mask)
{
    AUTO_BUFFER struct buffer text = { 0 };
    for (size_t i = 0; i < mask->count; i++) {
        if (i > 0)
            buffer_add_char(&text, ',');
        if (!protobuf_text_path(&text, mask->values[i].bytes))
            return FAIL(decoding, "path %zu of a FieldMask is not in lower_snake_case", i + 1);
    }
    return string_json(decoding, buffer_slice(&text));
}

static struct json *message_json(struct decoding *decoding, const struct protobuf_type *type,
                                 struct protobuf_span parts)
{
    DONE(protobuf_message_done) struct protobuf_message message = { .type = type };
    if (!read_message(decoding, &message, parts))
        return NULL;

    switch (type->form) {
    case FORM_MESSAGE:
    case FORM_MAP_ENTRY:
        return may_nest(decoding) ? object_json(decoding, &message) : NULL;
    case FORM_ANY:
        return may_nest(decoding) ? any_json(decoding, &message) : NULL;
    case FORM_WRAPPER:
        return field_json(decoding, &type->fields[0], protobuf_message_get(&message, 1));
    case FORM_VALUE:
        return dynamic_json(decoding, &message);
    case FORM_TIMESTAMP:
    case FORM_DURATION:
        return time_json(decoding, &message);
    case FORM_FIELD_MASK:
        return mask_json(decoding, &message);
    case FORM_PACKAGE:
    case FORM_ENUM:
    case FORM_NULL:
        break;
    }
    abort(); /* Only a message's type is passed here. */
}

int protobuf_decode(const struct protobuf_schema *schema, const int32_t *message_indexes,
                    size_t depth, struct slice bytes, struct json **ret_value, struct error *err)
{
    const struct protobuf_type *type;
    if (protobuf_choose_message(schema, message_indexes, depth, &type, err) < 0)
        return -1;

    struct decoding decoding = { .schema = schema, .values = 1, .err = err };
    struct protobuf_value whole = { .bytes = bytes };
    struct json *value = message_json(&decoding, type, (struct protobuf_span){ &whole, 1 });
    if (!value)
        return -1;
    *ret_value = value;
    return 0;
}
