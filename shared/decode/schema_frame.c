#include "shared/decode/schema_frame.h"

#include <inttypes.h>
#include <stdio.h>

#define MAGIC_ID 0
#define MAGIC_GUID 1
#define ID_BYTES 4
#define GUID_BYTES 16
#define VARINT_BYTES 5 /* At most, for 32 bits. */

/* A registry's ids are signed. It would take a larger number for a route that it does not have,
 * which looks like an outage. */
static int read_number(const uint8_t *bytes, struct schema_id *id, struct error *err)
{
    uint32_t number = 0;
    for (size_t i = 0; i < ID_BYTES; i++)
        number = number << 8 | bytes[i];
    if (number > INT32_MAX)
        return error_set(err, ERR_MALFORMED, "has the schema id %" PRIu32 ", which is too large",
                         number);
    snprintf(id->text, sizeof id->text, "%" PRIu32, number);
    return 0;
}

static void read_guid(const uint8_t *bytes, struct schema_id *id)
{
    static const char digits[] = "0123456789abcdef";
    char *out = id->text;
    for (size_t i = 0; i < GUID_BYTES; i++) {
        if (i == 4 || i == 6 || i == 8 || i == 10)
            *out++ = '-';
        *out++ = digits[bytes[i] >> 4];
        *out++ = digits[bytes[i] & 0xF];
    }
    id->is_guid = true;
}

/* `id` is zeroed. The message lacks its subject. */
static int take_id(struct slice *rest, struct schema_id *id, struct error *err)
{
    const uint8_t *bytes = (const uint8_t *)rest->data;
    if (rest->size == 0)
        return error_set(err, ERR_MALFORMED, "is empty");
    if (bytes[0] != MAGIC_ID && bytes[0] != MAGIC_GUID)
        return error_set(err, ERR_MALFORMED, "starts with the byte 0x%02x, and not with 0 or 1",
                         bytes[0]);
    size_t size = 1 + (bytes[0] == MAGIC_ID ? ID_BYTES : GUID_BYTES);
    if (rest->size < size)
        return error_set(err, ERR_MALFORMED, "ends inside the id of its schema");
    *rest = slice_from(*rest, size);
    if (bytes[0] == MAGIC_ID)
        return read_number(bytes + 1, id, err);
    read_guid(bytes + 1, id);
    return 0;
}

int schema_frame_read(struct slice bytes, struct slice header, struct schema_frame *ret_frame,
                      struct error *err)
{
    struct schema_frame frame = { .payload = bytes, .after_id = header };
    struct error cause;
    if (take_id(header.data ? &frame.after_id : &frame.payload, &frame.id, &cause) < 0)
        return error_set(err, ERR_MALFORMED, "%s %s", header.data ? "its header" : "it",
                         cause.message);
    *ret_frame = frame;
    return 0;
}

/* Reads a zigzag varint. False if that is cut short, negative or beyond 32 bits. */
static bool take_index(struct slice *rest, int32_t *ret_index)
{
    uint64_t zigzag = 0;
    for (size_t i = 0; i < VARINT_BYTES && i < rest->size; i++) {
        uint8_t byte = (uint8_t)rest->data[i];
        zigzag |= (uint64_t)(byte & 0x7F) << (7 * i);
        if (byte & 0x80)
            continue;
        *rest = slice_from(*rest, i + 1);
        *ret_index = (int32_t)(zigzag >> 1 & INT32_MAX);
        return zigzag % 2 == 0 && zigzag <= UINT32_MAX;
    }
    return false;
}

int schema_frame_take_indexes(struct schema_frame *frame, struct message_indexes *ret_indexes,
                              struct error *err)
{
    struct slice *rest = frame->after_id.data ? &frame->after_id : &frame->payload;
    struct message_indexes indexes = { 0 };
    int32_t count = 0;
    bool is_sound = take_index(rest, &count);
    if (is_sound && count > MESSAGE_INDEXES_MAX)
        return error_set(err, ERR_MALFORMED, "it has %d message indexes, and the limit is %d",
                         count, MESSAGE_INDEXES_MAX);
    for (int32_t i = 0; is_sound && i < count; i++)
        is_sound = take_index(rest, &indexes.items[i]);
    if (!is_sound)
        return error_set(err, ERR_MALFORMED,
                         "the message indexes after the schema's id are missing or broken");
    indexes.count = count > 0 ? (size_t)count : 1; /* An empty list is short for [0]. */
    *ret_indexes = indexes;
    return 0;
}
