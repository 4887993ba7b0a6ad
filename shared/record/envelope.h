/* A whole Kafka record as JSON, as a bound topic with `envelope: true` shows it. It leaves out the
 * headers of Runfleet, so a copy of a record has the same envelope as the record. */
#pragma once

#include "shared/format/json.h"
#include "shared/record/kafka_record.h"

/* Ended by NULL. */
extern const char *const envelope_members[];

/* The parts of an envelope that tell of a record's delivery, besides what its sender meant. */
enum envelope_part {
    ENVELOPE_NONE,
    ENVELOPE_WHOLE,
    ENVELOPE_HEADERS,
};

/* It owns the decoded `key` and `value`. A `key` of NULL stands for one that has no format. */
struct json *envelope_new(const struct kafka_record *record, struct json *key, struct json *value);

/* Writes `value` in JSON_SPACED, without what differs when the same record is sent again: its
 * partition, offset and timestamp, and the headers that only describe its delivery. Receipts hold a
 * digest of this text, so it can never change. */
void envelope_write_content(struct buffer *out, const struct json *value, enum envelope_part part);

/* Gives {"base64": …}. */
struct json *envelope_wrap_bytes(struct slice bytes);
