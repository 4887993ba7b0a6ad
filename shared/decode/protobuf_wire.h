/* Protobuf's wire format: numbered fields, whose meaning only a schema gives. Both functions take
 * what they read off the front of `rest`, and fail with ERR_MALFORMED. */
#pragma once

#include <stdint.h>

#include "shared/base/buffer.h"
#include "shared/base/error.h"

#define WIRE_HIGHEST_NUMBER ((UINT32_C(1) << 29) - 1)

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_GROUP = 3,
    WIRE_GROUP_END = 4,
    WIRE_FIXED32 = 5,
};

struct wire_field {
    uint32_t number;
    enum wire_type type; /* Never WIRE_GROUP_END. */
    uint64_t bits;       /* Of a varint or a fixed-size number. */
    struct slice bytes;  /* Of WIRE_BYTES, or what a group holds. Points into the input. */
};

/* After a failure, `field->number` is that of the broken field, or 0 if its tag is broken. */
int wire_read_field(struct slice *rest, struct wire_field *field, struct error *err);

/* Reads a number that has no tag, as in a packed list. */
int wire_read_number(struct slice *rest, enum wire_type type, uint64_t *ret_bits,
                     struct error *err);
