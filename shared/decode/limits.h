/* The limits that the decoders of Avro and Protobuf share. In both formats a few bytes can stand
 * for much JSON: an item may take no bytes at all, and the names of fields come from the schema and
 * are repeated for each item. So the size of a record does not bound what it decodes to. */
#pragma once

#include "shared/format/json.h"

/* Arrays and objects inside one another. */
#define DECODED_DEPTH_MAX JSON_DEPTH_MAX
/* JSON values of every type. Each takes about 100 bytes of memory. */
#define DECODED_VALUES_MAX ((size_t)500000)
/* The bytes of all keys and strings, with a key counted each time that it appears. */
#define DECODED_BYTES_MAX (16 * MIB)

/* A schema together with all the schemas that it refers to. */
#define DECODER_SCHEMA_BYTES_MAX (4 * MIB)
