/* A Kafka record as one line of JSON that keeps every byte of it. `topics preview` prints these,
 * and `once` runs them. No I/O happens here.
 *
 *   {"schema": "runfleet.record/1", "topic", "partition", "offset", "timestamp", "key", "value",
 *    "headers": [{"name", "value"}]}
 *
 * Bytes are written as a string, as {"base64": …}, or as null for Kafka's null. A record of
 * RECORD_DECODED also has "decoded": true. Readers pass over any other member. */
#pragma once

#include "shared/format/json.h"
#include "shared/record/kafka_record.h"

#define SAVED_RECORD_FAMILY "runfleet.record/"
#define SAVED_RECORD_SCHEMA SAVED_RECORD_FAMILY "1"

struct json *saved_record_write(const struct kafka_record *record);

/* Whether `line` says that it is a saved record, of any version. */
bool saved_record_is_meant(const struct json *line);

/* All that follows fails with ERR_INVALID_REQUEST. */

/* What the line leaves out of its place is taken from `fallback`. The caller frees the record. */
int saved_record_read(const struct json *line, const struct kafka_record *fallback,
                      struct kafka_record **ret_record, struct error *err);
/* Adds the bytes that `written` stands for, which is not null. `what` names it in a message. */
int saved_record_read_bytes(const struct json *written, const char *what, struct buffer *out,
                            struct error *err);
