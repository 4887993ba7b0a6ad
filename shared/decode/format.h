/* The formats that the keys and values of a bound topic may have. Each is decoded to JSON. */
#pragma once

#include "shared/format/json.h"
#include "shared/record/kafka_record.h"
#include "shared/record/topics.h"

/* Room for any result of ours, of which the input is only a part. */
#define ENCODED_BYTES_MAX (2 * RECORD_BYTES_MAX)

enum format {
    FORMAT_JSON,
    FORMAT_TEXT,  /* Gives {"text": …}. */
    FORMAT_BYTES, /* Gives {"base64": …}. */
    FORMAT_COUNT,
};

/* Ended by NULL. */
extern const char *const format_names[FORMAT_COUNT + 1];

enum record_part {
    PART_VALUE,
    PART_KEY,
};

/* Decodes one part of a record. Kafka's null gives null. Fails with ERR_INVALID_REQUEST. */
int format_decode(enum format format, const struct kafka_record *record, enum record_part part,
                  struct json **ret_value, struct error *err);
