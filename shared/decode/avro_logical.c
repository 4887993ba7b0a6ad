#include "shared/decode/avro_logical.h"

#include <math.h>

#include "shared/base/text.h"

#define CONNECT "org.apache.kafka.connect.data."
#define DEBEZIUM "io.debezium."

enum {
    MILLIS = 3,
    MICROS = 6,
    NANOS = 9
};

/* The logical types that take no parameters. */
static const struct annotation {
    const char *name;
    enum avro_kind kind;
    enum avro_logical logical;
    int scale;
    size_t size;
} standard_types[] = {
    { "date", AVRO_INT, AVRO_DATE, 0, 0 },
    { "time-millis", AVRO_INT, AVRO_TIME, MILLIS, 0 },
    { "time-micros", AVRO_LONG, AVRO_TIME, MICROS, 0 },
    { "timestamp-millis", AVRO_LONG, AVRO_TIMESTAMP, MILLIS, 0 },
    { "timestamp-micros", AVRO_LONG, AVRO_TIMESTAMP, MICROS, 0 },
    { "timestamp-nanos", AVRO_LONG, AVRO_TIMESTAMP, NANOS, 0 },
    { "local-timestamp-millis", AVRO_LONG, AVRO_LOCAL_TIMESTAMP, MILLIS, 0 },
    { "local-timestamp-micros", AVRO_LONG, AVRO_LOCAL_TIMESTAMP, MICROS, 0 },
    { "local-timestamp-nanos", AVRO_LONG, AVRO_LOCAL_TIMESTAMP, NANOS, 0 },
    { "big-decimal", AVRO_BYTES, AVRO_BIG_DECIMAL, 0, 0 },
    { "uuid", AVRO_FIXED, AVRO_UUID, 0, AVRO_UUID_BYTES },
    { "duration", AVRO_FIXED, AVRO_DURATION, 0, AVRO_DURATION_BYTES },
    { 0 },
};

static const struct annotation connect_types[] = {
    { CONNECT "Date", AVRO_INT, AVRO_DATE, 0, 0 },
    { CONNECT "Time", AVRO_INT, AVRO_TIME, MILLIS, 0 },
    { CONNECT "Timestamp", AVRO_LONG, AVRO_TIMESTAMP, MILLIS, 0 },
    { DEBEZIUM "time.Date", AVRO_INT, AVRO_DATE, 0, 0 },
    { DEBEZIUM "time.Time", AVRO_INT, AVRO_TIME, MILLIS, 0 },
    { DEBEZIUM "time.MicroTime", AVRO_LONG, AVRO_TIME, MICROS, 0 },
    { DEBEZIUM "time.NanoTime", AVRO_LONG, AVRO_TIME, NANOS, 0 },
    /* Debezium uses these for columns that have no time zone, and a string for the others. */
    { DEBEZIUM "time.Timestamp", AVRO_LONG, AVRO_LOCAL_TIMESTAMP, MILLIS, 0 },
    { DEBEZIUM "time.MicroTimestamp", AVRO_LONG, AVRO_LOCAL_TIMESTAMP, MICROS, 0 },
    { DEBEZIUM "time.NanoTimestamp", AVRO_LONG, AVRO_LOCAL_TIMESTAMP, NANOS, 0 },
    { 0 },
};

static bool find_in(const struct annotation *table, const char *name, struct avro_type *type)
{
    for (const struct annotation *row = table; row->name; row++) {
        if (row->kind == type->kind && row->size == type->size && text_equal(row->name, name)) {
            type->logical = row->logical;
            type->scale = row->scale;
            return true;
        }
    }
    return false;
}

/* Whether every number of so many digits fits. One bit of a fixed is the sign. */
static bool holds_digits(const struct avro_type *type, int64_t digits)
{
    if (type->kind == AVRO_FIXED)
        return (double)digits <= ((double)type->size * 8 - 1) * M_LN2 / M_LN10;
    return type->kind == AVRO_BYTES;
}

static bool find_standard(struct avro_type *type, const struct json *definition)
{
    const char *name = json_get_string(definition, "logicalType");
    if (!text_equal(name, "decimal"))
        return find_in(standard_types, name, type);

    const struct json *given_scale = json_get(definition, "scale");
    int64_t scale = json_is_set(given_scale) ? json_integer(given_scale, -1) : 0;
    int64_t precision = json_integer(json_get(definition, "precision"), 0);
    if (precision < 1 || scale < 0 || scale > precision || !holds_digits(type, precision))
        return false;
    type->logical = AVRO_DECIMAL;
    type->scale = scale;
    return true;
}

static bool has_field(const struct avro_type *record, size_t index, const char *name,
                      enum avro_kind kind)
{
    return text_equal(record->names.items[index], name) && record->parts[index]->kind == kind;
}

static bool has_scale_and_value(const struct avro_type *type)
{
    return type->kind == AVRO_RECORD && type->part_count == 2 &&
           has_field(type, 0, "scale", AVRO_INT) && has_field(type, 1, "value", AVRO_BYTES);
}

static void find_connect(struct avro_type *type, const struct json *definition)
{
    const char *name = json_get_string(definition, "connect.name");
    if (text_equal(name, CONNECT "Decimal")) {
        /* Connect's decimal needs no precision, and its scale may be negative. */
        const char *scale = json_text(json_at(definition, "/connect.parameters/scale"));
        bool is_binary = type->kind == AVRO_BYTES || type->kind == AVRO_FIXED;
        if (is_binary && scale && text_to_integer(scale, &type->scale))
            type->logical = AVRO_DECIMAL;
    } else if (text_equal(name, DEBEZIUM "data.VariableScaleDecimal")) {
        if (has_scale_and_value(type))
            type->logical = AVRO_VARIABLE_DECIMAL;
    } else {
        find_in(connect_types, name, type);
    }
}

void avro_logical_find(struct avro_type *type, const struct json *definition)
{
    if (!find_standard(type, definition))
        find_connect(type, definition);
}
