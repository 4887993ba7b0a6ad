/* A parsed Avro schema, as the files of the decoder see it: a graph of types. A type that is used
 * by name is shared, so the graph may have cycles. Every cycle passes through a record. */
#pragma once

#include <stdint.h>

#include "shared/base/list.h"
#include "shared/base/strings.h"

/* How a value is encoded. */
enum avro_kind {
    AVRO_NULL,
    AVRO_BOOLEAN,
    AVRO_INT,
    AVRO_LONG,
    AVRO_FLOAT,
    AVRO_DOUBLE,
    AVRO_BYTES,
    AVRO_STRING,
    AVRO_RECORD,
    AVRO_ENUM,
    AVRO_FIXED,
    AVRO_ARRAY,
    AVRO_MAP,
    AVRO_UNION,
};

/* What a value stands for: its logical type. */
enum avro_logical {
    AVRO_PLAIN,
    /* Of an int or a long. */
    AVRO_DATE,
    AVRO_TIME,
    AVRO_TIMESTAMP,
    AVRO_LOCAL_TIMESTAMP,
    /* Of bytes or a fixed. */
    AVRO_DECIMAL,
    AVRO_BIG_DECIMAL,
    AVRO_UUID,
    AVRO_DURATION,
    /* Of a record: Debezium's {"scale": int, "value": bytes}. */
    AVRO_VARIABLE_DECIMAL,
};

#define AVRO_UUID_BYTES 16
#define AVRO_DURATION_BYTES 12

struct avro_type {
    enum avro_kind kind;
    enum avro_logical logical;
    /* The digits after the point: of a decimal, or of the seconds of a time or a timestamp. */
    int64_t scale;
    size_t size; /* Of a fixed. */

    struct strings names; /* Of a record's fields, or an enum's symbols. */
    /* A record's fields, a union's branches, or the one type that an array or a map holds. */
    const struct avro_type **parts;
    size_t part_count;

    struct link link; /* In avro_schema.types. */
};

struct avro_schema {
    const struct avro_type *root;
    struct list types; /* Owns them. */
};
