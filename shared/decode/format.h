/* The formats that the keys and values of a bound topic may have. Each is decoded to JSON. */
#pragma once

#include "shared/decode/registered_schema.h"
#include "shared/format/json.h"
#include "shared/record/kafka_record.h"
#include "shared/record/topics.h"

/* Room for any result of ours, of which the input is only a part. */
#define ENCODED_BYTES_MAX (2 * RECORD_BYTES_MAX)

enum format {
    FORMAT_JSON,
    FORMAT_TEXT,     /* Gives {"text": …}. */
    FORMAT_BYTES,    /* Gives {"base64": …}. */
    FORMAT_REGISTRY, /* Avro, JSON Schema or Protobuf, with the id of a schema in a registry. */
    FORMAT_COUNT,
};

/* Ended by NULL. */
extern const char *const format_names[FORMAT_COUNT + 1];

enum record_part {
    PART_VALUE,
    PART_KEY,
    PART_COUNT,
};

/* Decodes one part of a record. Kafka's null gives null. Only FORMAT_REGISTRY uses `schemas`, which
 * may be NULL. Fails with ERR_INVALID_REQUEST, or with ERR_UNREACHABLE if the schema cannot be had
 * for now. */
int format_decode(enum format format, struct schema_source *schemas,
                  const struct kafka_record *record, enum record_part part, struct json **ret_value,
                  struct error *err);
/* False if decoding that part would ask for no schema. */
bool format_find_schema(enum format format, const struct kafka_record *record,
                        enum record_part part, struct schema_id *ret_id);

/* For a value that has been decoded, and has nothing at `pointer`: whether that is an empty list
 * which Protobuf's mapping has left out. Fails with ERR_UNREACHABLE, as format_decode() does. */
int format_omits_list(enum format format, struct schema_source *schemas,
                      const struct kafka_record *record, const char *pointer, bool *ret_omits,
                      struct error *err);
