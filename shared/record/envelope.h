/* A whole Kafka record as JSON, as a bound topic with `envelope: true` shows it. */
#pragma once

#include "shared/format/json.h"
#include "shared/record/kafka_record.h"

/* Gives {"key", "value", "headers", "topic", "partition", "offset", "timestamp"}, and owns the
 * decoded `key` and `value`. A `key` of NULL stands for one that has no format. */
struct json *envelope_new(const struct kafka_record *record, struct json *key, struct json *value);

/* Gives {"base64": …}. */
struct json *envelope_wrap_bytes(struct slice bytes);
