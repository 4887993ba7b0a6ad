#include "shared/decode/protobuf_wire.h"

#include <inttypes.h>

#include "shared/decode/limits.h"

static int read_field(struct slice *rest, int depth, struct wire_field *field, struct error *err);

static int read_varint(struct slice *rest, uint64_t *ret_bits, struct error *err)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < 10; i++) {
        if (i == rest->size)
            return error_set(err, ERR_MALFORMED, "the data ends inside a number");
        uint64_t byte = (unsigned char)rest->data[i];
        bits |= (byte & 0x7F) << (7 * i);
        if (byte < 0x80) {
            *rest = slice_from(*rest, i + 1);
            *ret_bits = bits;
            return 0;
        }
    }
    return error_set(err, ERR_MALFORMED, "a number is longer than 10 bytes");
}

int wire_read_number(struct slice *rest, enum wire_type type, uint64_t *ret_bits, struct error *err)
{
    if (type == WIRE_VARINT)
        return read_varint(rest, ret_bits, err);

    size_t size = type == WIRE_FIXED32 ? 4 : 8;
    if (rest->size < size)
        return error_set(err, ERR_MALFORMED, "the data ends inside a number");
    uint64_t bits = 0;
    for (size_t i = 0; i < size; i++)
        bits |= (uint64_t)(unsigned char)rest->data[i] << (8 * i);
    *rest = slice_from(*rest, size);
    *ret_bits = bits;
    return 0;
}

static int read_bytes(struct slice *rest, struct slice *ret_bytes, struct error *err)
{
    uint64_t size;
    if (read_varint(rest, &size, err) < 0)
        return -1;
    if (size > rest->size)
        return error_set(err, ERR_MALFORMED,
                         "a length of %" PRIu64 " bytes is given, but the data ends after %zu",
                         size, rest->size);
    *ret_bytes = (struct slice){ rest->data, size };
    *rest = slice_from(*rest, size);
    return 0;
}

/* A group has no length, so its end is found by reading all of its fields. */
static int read_group(struct slice *rest, int depth, struct wire_field *group, struct error *err)
{
    if (depth == DECODED_DEPTH_MAX)
        return error_set(err, ERR_MALFORMED, "groups are nested more than %d deep",
                         DECODED_DEPTH_MAX);

    const char *start = rest->data;
    while (rest->size > 0) {
        group->bytes = (struct slice){ start, (size_t)(rest->data - start) };
        struct wire_field inner;
        if (read_field(rest, depth + 1, &inner, err) < 0)
            return -1;
        if (inner.type != WIRE_GROUP_END)
            continue;
        if (inner.number == group->number)
            return 0;
        break;
    }
    return error_set(err, ERR_MALFORMED, "group %" PRIu32 " has no end", group->number);
}

static int read_field(struct slice *rest, int depth, struct wire_field *field, struct error *err)
{
    *field = (struct wire_field){ 0 };
    uint64_t tag;
    if (read_varint(rest, &tag, err) < 0)
        return -1;
    uint64_t number = tag >> 3, type = tag & 7;
    if (number == 0 || number > WIRE_HIGHEST_NUMBER || type > WIRE_FIXED32)
        return error_set(err, ERR_MALFORMED,
                         "a field has the number %" PRIu64 " and the wire type %" PRIu64
                         ", which is not Protobuf",
                         number, type);

    field->number = (uint32_t)number;
    field->type = (enum wire_type)type;
    if (type == WIRE_BYTES)
        return read_bytes(rest, &field->bytes, err);
    if (type == WIRE_GROUP)
        return read_group(rest, depth, field, err);
    if (type != WIRE_GROUP_END)
        return wire_read_number(rest, field->type, &field->bits, err);
    if (depth == 0)
        return error_set(err, ERR_MALFORMED, "group %" PRIu64 " ends, but never began", number);
    return 0;
}

int wire_read_field(struct slice *rest, struct wire_field *field, struct error *err)
{
    return read_field(rest, 0, field, err);
}
