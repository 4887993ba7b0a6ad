/* The input is a Protobuf message: field 1 is a descriptor, 2 a reference, 3 a message index, and
 * each 4 a record. What a record decodes to is JSON that a unit could be sent, so it is not too
 * deep and has no key twice. */
#include "shared/decode/protobuf.h"

#include "shared/decode/protobuf_wire.h"
#include "tests/fuzz/fuzz.h"

struct parts {
    struct slice file, references[4], records[8];
    int32_t indexes[4];
    size_t reference_count, record_count, depth;
};

static struct parts split(struct slice input)
{
    struct parts parts = { 0 };
    struct wire_field field;
    while (input.size > 0 && wire_read_field(&input, &field, &(struct error){ 0 }) == 0) {
        if (field.number == 1)
            parts.file = field.bytes;
        else if (field.number == 2 && parts.reference_count < ARRAY_LENGTH(parts.references))
            parts.references[parts.reference_count++] = field.bytes;
        else if (field.number == 3 && parts.depth < ARRAY_LENGTH(parts.indexes))
            parts.indexes[parts.depth++] = (int32_t)field.bits;
        else if (field.number == 4 && parts.record_count < ARRAY_LENGTH(parts.records))
            parts.records[parts.record_count++] = field.bytes;
    }
    return parts;
}

void fuzz(struct slice input)
{
    struct parts parts = split(input);
    struct error err = { 0 };
    AUTO(protobuf_schema_free) struct protobuf_schema *schema = NULL;
    int status =
        protobuf_schema_parse(parts.file, parts.references, parts.reference_count, &schema, &err);
    if (!fuzz_accepted(status, &err, ERR_MALFORMED))
        return;

    for (size_t i = 0; i < parts.record_count; i++) {
        AUTO_JSON struct json *value = NULL;
        status =
            protobuf_decode(schema, parts.indexes, parts.depth, parts.records[i], &value, &err);
        if (!fuzz_accepted(status, &err, ERR_MALFORMED))
            continue;
        AUTO_FREE char *text = json_print(value, JSON_COMPACT);
        AUTO_JSON struct json *again = NULL;
        REQUIRE(json_parse_data(slice_of(text), &again, &err) == 0);
        REQUIRE(fuzz_same_json(value, again, JSON_COMPACT));
    }
}
