/* Protobuf messages as JSON, in Protobuf's standard mapping; see docs/protobuf.md.
 *
 * No I/O. A parsed schema never changes, so any thread may decode with it. Both functions keep to
 * shared/decode/limits.h, and fail with ERR_MALFORMED. */
#pragma once

#include "shared/format/json.h"

struct protobuf_schema;

/* `file` and each of `references` is a serialized FileDescriptorProto. The references are the files
 * that `file` imports, directly or not, dependencies first. The schema keeps no pointer into them.
 *
 * The types that Schema Registry knows without a reference are built in. A field whose type is
 * nowhere defined fails only a record that has the field, so an import that only serves options may
 * be left out. */
int protobuf_schema_parse(struct slice file, const struct slice *references, size_t count,
                          struct protobuf_schema **ret_schema, struct error *err);

void protobuf_schema_free(struct protobuf_schema *schema);
DEFINE_AUTO(struct protobuf_schema *, protobuf_schema_free)

/* Decodes the message that the `depth` indexes name: {1, 0} is the first message inside the second
 * message of the file. No indexes stand for the file's first message. An error gives the JSON
 * Pointer of the field at fault. */
int protobuf_decode(const struct protobuf_schema *schema, const int32_t *message_indexes,
                    size_t depth, struct slice bytes, struct json **ret_value, struct error *err);

/* Whether a JSON Pointer leads through plain fields of that message to a repeated field. The
 * mapping leaves an empty list out, so only the schema can tell it from a wrong pointer. */
bool protobuf_has_list(const struct protobuf_schema *schema, const int32_t *message_indexes,
                       size_t depth, const char *pointer);
