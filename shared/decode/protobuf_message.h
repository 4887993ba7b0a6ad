/* Finds out which values one message has, without looking inside the messages that it holds.
 *
 * On the wire, fields come in any order and any number of times. The last value of a scalar counts,
 * and so does the last member of a oneof. A list has all of its values. A message that comes
 * several times is the merge of those parts. */
#pragma once

#include "shared/decode/protobuf_types.h"
#include "shared/decode/protobuf_wire.h"

/* The known fields in one record, counting those that later ones replace. A packed list is one. */
#define PROTOBUF_FIELDS_MAX 1000000

/* One appearance of a field. If all but `field` is zero, it is the field's default. */
struct protobuf_value {
    const struct protobuf_field *field;
    uint64_t bits;      /* Of a number. */
    struct slice bytes; /* Of a string, bytes, a message or a packed list. */
    uint32_t position;
    bool is_packed;
};

/* The values of one field: one scalar, the parts of one message, or a list. */
struct protobuf_span {
    const struct protobuf_value *items;
    size_t count;
};

struct protobuf_message {
    const struct protobuf_type *type;
    struct protobuf_value *values; /* Those of one field are together, in their order. */
    size_t count, capacity;
    const struct protobuf_field *culprit; /* After a failure: the field at fault, or NULL. */
};

/* Fills in a message that has only its `type`, from the bytes of `parts`. Leaves out unknown
 * fields, replaced values, and defaults that do not count as set. `fields_seen` is the record's
 * count towards PROTOBUF_FIELDS_MAX. Fails with ERR_MALFORMED. */
int protobuf_message_read(struct protobuf_message *message, struct protobuf_span parts,
                          size_t *fields_seen, struct error *err);
void protobuf_message_done(struct protobuf_message *message);

/* The span of the field whose first value is at `index`. */
struct protobuf_span protobuf_message_span(const struct protobuf_message *message, size_t index);
/* The span of a field, which is empty if it is not set. Takes linear time. */
struct protobuf_span protobuf_message_get(const struct protobuf_message *message, uint32_t number);
/* The value of a scalar, or its default. */
struct protobuf_value protobuf_span_scalar(struct protobuf_span span);

/* How one value of a kind is written. */
enum wire_type protobuf_wire_type(enum protobuf_kind kind);
/* Whether `bits` is a number that the field's closed enum has no name for. */
bool protobuf_is_outside_enum(const struct protobuf_field *field, uint64_t bits);
