/* The types that a schema may import without a reference, because Schema Registry and Confluent's
 * serializers take them as known. Neither function replaces a type that the schema has already. */
#pragma once

#include "shared/decode/protobuf_types.h"

/* The types that have a JSON form of their own, such as google.protobuf.Timestamp. They are added
 * before any file, so the decoder can rely on their fields. */
void protobuf_add_well_known_types(struct protobuf_schema *schema);

/* The others, such as google.type.Money. They are added last, so a reference to a newer version of
 * one counts. */
void protobuf_add_common_types(struct protobuf_schema *schema);
