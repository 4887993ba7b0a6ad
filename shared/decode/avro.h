/* Decodes Avro's binary encoding to plain JSON; docs/avro.md says how each type arrives. Nothing
 * here does I/O. A parsed schema never changes, so any thread may decode with it. */
#pragma once

#include "shared/format/json.h"

struct avro_schema;

/* `references` has the texts of all the schemas that `text` refers to, directly or not, each after
 * those that it needs. It may be NULL. Fails with ERR_MALFORMED. */
int avro_schema_parse(struct slice text, const struct strings *references,
                      struct avro_schema **ret_schema, struct error *err);
void avro_schema_free(struct avro_schema *schema);
DEFINE_AUTO(struct avro_schema *, avro_schema_free)

/* Decodes one value, which was written with `schema` and takes all of `bytes`. If the whole schema
 * is of the type `bytes`, the value has no length before it, as Confluent's serializers write it.
 * Fails with ERR_MALFORMED, naming the cause and the JSON Pointer of the field. */
int avro_decode(const struct avro_schema *schema, struct slice bytes, struct json **ret_value,
                struct error *err);
