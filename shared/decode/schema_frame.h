/* Confluent's wire format: how a key or a value names its schema in a schema registry.
 *
 * The name is the byte 0 and an id of four bytes, or the byte 1 and a GUID of sixteen. For Protobuf
 * the message indexes follow it. All that stands either before the payload, or in a header. */
#pragma once

#include <stdint.h>

#include "shared/base/buffer.h"
#include "shared/base/error.h"

#define HEADER_VALUE_SCHEMA "__value_schema_id"
#define HEADER_KEY_SCHEMA "__key_schema_id"
/* How deep the definition of a Protobuf message may lie in others. */
#define MESSAGE_INDEXES_MAX 64

/* Made of digits, a to f and dashes only. */
struct schema_id {
    char text[sizeof "00000000-0000-0000-0000-000000000000"];
    bool is_guid;
};

/* It points into the record. */
struct schema_frame {
    struct schema_id id;
    struct slice payload;
    struct slice after_id; /* The rest of the header. Null if the id was not in one. */
};

/* Which message of a Protobuf file a payload is. */
struct message_indexes {
    int32_t items[MESSAGE_INDEXES_MAX];
    size_t count;
};

/* `header` is null if the record has none for these `bytes`. Fails with ERR_MALFORMED. */
int schema_frame_read(struct slice bytes, struct slice header, struct schema_frame *ret_frame,
                      struct error *err);
/* For a frame whose schema is Protobuf. Moves the payload past the indexes, if it starts with them.
 * Fails with ERR_MALFORMED. */
int schema_frame_take_indexes(struct schema_frame *frame, struct message_indexes *ret_indexes,
                              struct error *err);
