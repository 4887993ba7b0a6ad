/* Finds the logical type in the definition of an Avro type. */
#pragma once

#include "shared/decode/avro_type.h"
#include "shared/format/json.h"

/* Sets `logical` and `scale` of a type that is otherwise complete: from `logicalType`, or else from
 * `connect.name`, which Kafka Connect and Debezium write. An annotation that is unknown or does not
 * fit the type is ignored, as Avro's specification asks. */
void avro_logical_find(struct avro_type *type, const struct json *definition);
