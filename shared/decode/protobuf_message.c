#include "shared/decode/protobuf_message.h"

#include <stdlib.h>

enum wire_type protobuf_wire_type(enum protobuf_kind kind)
{
    switch (kind) {
    case PROTOBUF_INT32:
    case PROTOBUF_INT64:
    case PROTOBUF_UINT32:
    case PROTOBUF_UINT64:
    case PROTOBUF_SINT32:
    case PROTOBUF_SINT64:
    case PROTOBUF_BOOL:
    case PROTOBUF_ENUM:
        return WIRE_VARINT;
    case PROTOBUF_FLOAT:
    case PROTOBUF_FIXED32:
    case PROTOBUF_SFIXED32:
        return WIRE_FIXED32;
    case PROTOBUF_DOUBLE:
    case PROTOBUF_FIXED64:
    case PROTOBUF_SFIXED64:
        return WIRE_FIXED64;
    case PROTOBUF_STRING:
    case PROTOBUF_BYTES:
    case PROTOBUF_MESSAGE:
    case PROTOBUF_UNRESOLVED:
        return WIRE_BYTES;
    }
    abort(); /* Kinds are validated where descriptors are read. */
}

bool protobuf_is_outside_enum(const struct protobuf_field *field, uint64_t bits)
{
    return field->kind == PROTOBUF_ENUM && field->type->is_closed &&
           !protobuf_find_constant(field->type, (int32_t)bits);
}

/* Other parsers take a field with the wrong wire type for an unknown one. But a record names the
 * schema that it was written with, so here that would hide damage and silently lose a value. */
static int check_wire_type(const struct protobuf_field *field, enum wire_type found,
                           struct error *err)
{
    static const char *const names[] = {
        [WIRE_VARINT] = "a varint",           [WIRE_FIXED32] = "a 32-bit number",
        [WIRE_FIXED64] = "a 64-bit number",   [WIRE_GROUP] = "a group",
        [WIRE_BYTES] = "bytes with a length",
    };
    enum wire_type expected = protobuf_wire_type(field->kind);
    if (found == expected || (found == WIRE_BYTES && field->label == LABEL_REPEATED) ||
        (found == WIRE_GROUP && field->kind == PROTOBUF_MESSAGE))
        return 0;
    return error_set(
        err, ERR_MALFORMED,
        "the record has %s where the schema has %s; it was written with another schema",
        names[found], names[expected]);
}

static int add_value(struct protobuf_message *message, const struct protobuf_field *field,
                     const struct wire_field *wire, struct error *err)
{
    if (field->kind == PROTOBUF_UNRESOLVED)
        return error_set(err, ERR_MALFORMED,
                         "the type %.200s is not defined; register the schema with a reference to "
                         "the file that defines it",
                         field->type_name);
    if (check_wire_type(field, wire->type, err) < 0)
        return -1;
    /* In a map, such a number takes its whole entry with it. That is left to the map. */
    if (wire->type == WIRE_VARINT && message->type->form != FORM_MAP_ENTRY &&
        protobuf_is_outside_enum(field, wire->bits))
        return 0;

    if (message->count == message->capacity) {
        message->capacity = message->capacity > 0 ? 2 * message->capacity : 16;
        message->values =
            memory_resize(message->values, message->capacity, sizeof *message->values);
    }
    message->values[message->count] = (struct protobuf_value){
        .field = field,
        .bits = wire->bits,
        .bytes = wire->bytes,
        .position = (uint32_t)message->count,
        .is_packed = wire->type == WIRE_BYTES && protobuf_wire_type(field->kind) != WIRE_BYTES,
    };
    message->count++;
    return 0;
}

static int add_part(struct protobuf_message *message, struct slice rest, size_t *fields_seen,
                    struct error *err)
{
    while (rest.size > 0) {
        struct wire_field wire;
        int status = wire_read_field(&rest, &wire, err);
        const struct protobuf_field *field = protobuf_find_field(message->type, wire.number);
        if (status < 0 || (field && add_value(message, field, &wire, err) < 0)) {
            message->culprit = field;
            return -1;
        }
        if (field && ++*fields_seen > PROTOBUF_FIELDS_MAX)
            return error_set(err, ERR_MALFORMED, "the record has more than %d fields",
                             PROTOBUF_FIELDS_MAX);
    }
    return 0;
}

static int compare_values(const void *left, const void *right)
{
    const struct protobuf_value *a = left, *b = right;
    if (a->field->slot != b->field->slot)
        return a->field->slot < b->field->slot ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

/* Serializers write fields by number, so there is mostly nothing to do. */
static void sort_by_slot(struct protobuf_message *message)
{
    for (size_t i = 1; i < message->count; i++) {
        if (compare_values(&message->values[i - 1], &message->values[i]) > 0) {
            qsort(message->values, message->count, sizeof *message->values, compare_values);
            return;
        }
    }
}

static bool is_unset_default(const struct protobuf_value *value)
{
    enum protobuf_kind kind = value->field->kind;
    bool has_32_bits = kind == PROTOBUF_INT32 || kind == PROTOBUF_UINT32 ||
                       kind == PROTOBUF_SINT32 || kind == PROTOBUF_ENUM;
    return value->field->label == LABEL_IMPLICIT && kind != PROTOBUF_MESSAGE &&
           value->bytes.size == 0 && (has_32_bits ? (uint32_t)value->bits : value->bits) == 0;
}

static void drop_replaced(struct protobuf_message *message)
{
    struct protobuf_value *values = message->values;
    size_t kept = 0;
    for (size_t i = 0; i < message->count; i++) {
        const struct protobuf_field *field = values[i].field;
        bool adds_up = field->label == LABEL_REPEATED || field->kind == PROTOBUF_MESSAGE;
        while (kept > 0 && values[kept - 1].field->slot == field->slot &&
               (values[kept - 1].field != field || !adds_up))
            kept--;
        if (!is_unset_default(&values[i]))
            values[kept++] = values[i];
    }
    message->count = kept;
}

static int check_required(struct protobuf_message *message, struct error *err)
{
    const struct protobuf_type *type = message->type;
    const struct protobuf_value *values = message->values;
    size_t found = 0;
    for (size_t i = 0; i < message->count; i += protobuf_message_span(message, i).count)
        found += values[i].field->label == LABEL_REQUIRED;
    if (found == type->required_count)
        return 0;

    /* A required field's slot is its number, so both arrays have these fields in one order. */
    size_t at = 0;
    for (size_t i = 0; i < type->field_count && !message->culprit; i++) {
        const struct protobuf_field *field = &type->fields[i];
        if (field->label != LABEL_REQUIRED)
            continue;
        while (at < message->count && values[at].field != field)
            at++;
        if (at == message->count)
            message->culprit = field;
    }
    return error_set(err, ERR_MALFORMED, "the field is required, but the record lacks it");
}

int protobuf_message_read(struct protobuf_message *message, struct protobuf_span parts,
                          size_t *fields_seen, struct error *err)
{
    for (size_t i = 0; i < parts.count; i++)
        if (add_part(message, parts.items[i].bytes, fields_seen, err) < 0)
            return -1;
    sort_by_slot(message);
    drop_replaced(message);
    return message->type->required_count > 0 ? check_required(message, err) : 0;
}

void protobuf_message_done(struct protobuf_message *message)
{
    free(message->values);
}

struct protobuf_span protobuf_message_span(const struct protobuf_message *message, size_t index)
{
    struct protobuf_span span = { &message->values[index], 1 };
    while (index + span.count < message->count && span.items[span.count].field == span.items->field)
        span.count++;
    return span;
}

struct protobuf_span protobuf_message_get(const struct protobuf_message *message, uint32_t number)
{
    for (size_t i = 0; i < message->count; i++)
        if (message->values[i].field->number == number)
            return protobuf_message_span(message, i);
    return (struct protobuf_span){ 0 };
}

struct protobuf_value protobuf_span_scalar(struct protobuf_span span)
{
    return span.count > 0 ? span.items[0] : (struct protobuf_value){ 0 };
}
