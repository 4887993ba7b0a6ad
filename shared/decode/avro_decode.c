/* Reads Avro's binary encoding. The encoding has no tags: the schema alone says what comes next.
 * No length or count in the data is trusted, and nothing is allocated ahead for one. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/map.h"
#include "shared/base/text.h"
#include "shared/decode/avro.h"
#include "shared/decode/avro_text.h"
#include "shared/decode/avro_type.h"
#include "shared/decode/limits.h"
#include "shared/decode/wtf8.h"
#include "shared/format/base64.h"
#include "shared/format/number.h"

#define AVRO_DECIMAL_BYTES_MAX 1024
#define AVRO_DECIMAL_SCALE_MAX 16383

/* The member of an object, or else the element of an array, that is being read. */
struct step {
    const char *key;
    size_t index;
};

struct reader {
    struct slice rest;
    size_t values, text_bytes; /* Of the JSON so far. */
    struct step path[DECODED_DEPTH_MAX];
    size_t depth;       /* How many steps of `path` lead to the current value. */
    struct buffer text; /* Scratch space for the text of one value. */
    struct error *err;
};

static struct json *read_value(struct reader *reader, const struct avro_type *type);

PRINTF_LIKE(2, 3) static void *fail(struct reader *reader, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *cause = string_vformat(format, arguments);
    va_end(arguments);

    AUTO_BUFFER struct buffer pointer = { 0 };
    for (const struct step *step = reader->path; step < reader->path + reader->depth; step++) {
        if (step->key)
            json_pointer_add(&pointer, step->key);
        else
            buffer_printf(&pointer, "/%zu", step->index);
    }
    struct slice start = utf8_prefix(buffer_slice(&pointer), 200);
    AUTO_BUFFER struct buffer shown = { 0 };
    text_add_printable(&shown, start);
    error_record(reader->err, ERR_MALFORMED, 0, "%s%s%s%s", cause, shown.size > 0 ? ", at " : "",
                 buffer_text(&shown), start.size < pointer.size ? "…" : "");
    return NULL;
}

static bool count_text(struct reader *reader, size_t size)
{
    reader->text_bytes += size;
    return reader->text_bytes <= DECODED_BYTES_MAX ||
           fail(reader, "the keys and strings pass the limit of %zu MiB", DECODED_BYTES_MAX / MIB);
}

static bool take(struct reader *reader, size_t size, struct slice *ret_bytes)
{
    if (size > reader->rest.size)
        return fail(reader, "the data is truncated: a value needs %zu bytes and has %zu", size,
                    reader->rest.size);
    *ret_bytes = (struct slice){ reader->rest.data, size };
    reader->rest = slice_from(reader->rest, size);
    return true;
}

/* Seven bits a byte, the lowest first. The lowest bit of the whole is the sign. */
static bool take_long(struct reader *reader, int64_t *ret_value)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < reader->rest.size; i++) {
        uint64_t byte = (unsigned char)reader->rest.data[i];
        if (i == 9 && byte > 1)
            return fail(reader, "a number has more than 64 bits");
        bits |= (byte & 0x7F) << (7 * i);
        if (byte < 0x80) {
            reader->rest = slice_from(reader->rest, i + 1);
            *ret_value = (int64_t)(bits >> 1) ^ -(int64_t)(bits & 1);
            return true;
        }
    }
    return fail(reader, "the data is truncated");
}

static bool take_int(struct reader *reader, int64_t *ret_value)
{
    if (!take_long(reader, ret_value))
        return false;
    return (*ret_value >= INT32_MIN && *ret_value <= INT32_MAX) ||
           fail(reader, "%" PRId64 " is too large for an int", *ret_value);
}

static bool take_length(struct reader *reader, size_t *ret_length)
{
    int64_t length = 0;
    if (!take_long(reader, &length))
        return false;
    *ret_length = (size_t)length;
    return length >= 0 || fail(reader, "a length is negative (%" PRId64 ")", length);
}

static bool take_bytes(struct reader *reader, struct slice *ret_bytes)
{
    size_t length = 0;
    return take_length(reader, &length) && take(reader, length, ret_bytes);
}

/* Which of `count` branches or symbols comes next. */
static bool take_index(struct reader *reader, size_t count, const char *what, size_t *ret_index)
{
    int64_t index = 0;
    if (!take_long(reader, &index))
        return false;
    *ret_index = (size_t)index;
    return (index >= 0 && *ret_index < count) ||
           fail(reader, "the %s index is %" PRId64 " and must be from 0 to %" PRId64, what, index,
                (int64_t)count - 1);
}

static struct json *new_text(struct reader *reader, const char *text)
{
    return count_text(reader, strlen(text)) ? json_new_string(text) : NULL;
}

static struct json *read_string(struct reader *reader, const char *what)
{
    struct slice bytes = { 0 };
    if (!take_bytes(reader, &bytes) || !count_text(reader, bytes.size))
        return NULL;
    struct json *string = wtf8_to_json(bytes);
    return string ? string : fail(reader, "%s is not UTF-8", what);
}

static struct json *read_boolean(struct reader *reader)
{
    if (reader->rest.size == 0)
        return fail(reader, "the data is truncated");
    unsigned byte = (unsigned char)reader->rest.data[0];
    reader->rest = slice_from(reader->rest, 1);
    return byte <= 1 ? json_new_boolean(byte) : fail(reader, "a boolean is %u, not 0 or 1", byte);
}

static struct json *read_integer(struct reader *reader, const struct avro_type *type)
{
    int64_t value = 0;
    if (!(type->kind == AVRO_INT ? take_int(reader, &value) : take_long(reader, &value)))
        return NULL;
    if (type->logical == AVRO_PLAIN)
        return json_new_integer(value);

    if (type->logical == AVRO_DATE)
        avro_text_date(&reader->text, (int32_t)value);
    else if (type->logical == AVRO_TIME)
        avro_text_time(&reader->text, value, (int)type->scale);
    else
        avro_text_timestamp(&reader->text, value, (int)type->scale);
    if (type->logical == AVRO_TIMESTAMP)
        buffer_add_char(&reader->text, 'Z');
    return new_text(reader, buffer_text(&reader->text));
}

static struct json *read_floating(struct reader *reader, bool is_float)
{
    struct slice bytes = { 0 };
    if (!take(reader, is_float ? sizeof(float) : sizeof(double), &bytes))
        return NULL;
    uint64_t bits = 0;
    for (size_t i = 0; i < bytes.size; i++)
        bits |= (uint64_t)(unsigned char)bytes.data[i] << (8 * i);

    float narrow;
    double wide;
    memcpy(&narrow, &(uint32_t){ (uint32_t)bits }, sizeof narrow);
    memcpy(&wide, &bits, sizeof wide);
    double value = is_float ? narrow : wide;
    if (!isfinite(value))
        return new_text(reader, isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
    if (!is_float)
        return json_new_double(wide);
    number_add_float(&reader->text, narrow);
    return json_new_number(buffer_text(&reader->text));
}

static struct json *new_decimal(struct reader *reader, struct slice unscaled, int64_t scale)
{
    if (unscaled.size > AVRO_DECIMAL_BYTES_MAX)
        return fail(reader, "a decimal has %zu bytes and the limit is %d", unscaled.size,
                    AVRO_DECIMAL_BYTES_MAX);
    if (scale > AVRO_DECIMAL_SCALE_MAX || scale < -AVRO_DECIMAL_SCALE_MAX)
        return fail(reader, "a decimal has the scale %" PRId64 " and the limit is %d either way",
                    scale, AVRO_DECIMAL_SCALE_MAX);
    avro_text_decimal(&reader->text, unscaled, (int)scale);
    return new_text(reader, buffer_text(&reader->text));
}

/* The bytes of a big-decimal are Avro again: the unscaled value as bytes, and the scale. */
static struct json *new_big_decimal(struct reader *reader, struct slice bytes)
{
    struct slice after = reader->rest, unscaled = { 0 };
    int64_t scale = 0;
    reader->rest = bytes;
    if (!take_bytes(reader, &unscaled) || !take_int(reader, &scale))
        return NULL;
    if (reader->rest.size > 0)
        return fail(reader, "a big-decimal has bytes left over after its scale");
    reader->rest = after;
    return new_decimal(reader, unscaled, scale);
}

static struct json *read_variable_decimal(struct reader *reader)
{
    struct slice unscaled = { 0 };
    int64_t scale = 0;
    if (!take_int(reader, &scale) || !take_bytes(reader, &unscaled))
        return NULL;
    return new_decimal(reader, unscaled, scale);
}

/* Reads a fixed, or bytes after their length. */
static struct json *read_binary(struct reader *reader, const struct avro_type *type, size_t size)
{
    struct slice bytes = { 0 };
    if (!take(reader, size, &bytes))
        return NULL;
    if (type->logical == AVRO_DECIMAL)
        return new_decimal(reader, bytes, type->scale);
    if (type->logical == AVRO_BIG_DECIMAL)
        return new_big_decimal(reader, bytes);

    if (type->logical == AVRO_UUID)
        avro_text_uuid(&reader->text, bytes.data);
    else if (type->logical == AVRO_DURATION)
        avro_text_duration(&reader->text, bytes.data);
    else
        base64_encode(&reader->text, bytes);
    return new_text(reader, buffer_text(&reader->text));
}

/* Reads a value that is one step inside the current one. */
static struct json *read_inner(struct reader *reader, const struct avro_type *type,
                               struct step step)
{
    reader->path[reader->depth++] = step;
    struct json *value = read_value(reader, type);
    reader->depth--;
    return value;
}

static bool may_nest(struct reader *reader)
{
    return reader->depth < DECODED_DEPTH_MAX ||
           fail(reader, "nested too deep: the depth limit is %d levels", DECODED_DEPTH_MAX);
}

static struct json *read_record(struct reader *reader, const struct avro_type *type)
{
    if (!may_nest(reader))
        return NULL;
    AUTO_JSON struct json *object = json_new_object();
    for (size_t i = 0; i < type->part_count; i++) {
        const char *name = type->names.items[i];
        if (!count_text(reader, strlen(name)))
            return NULL;
        struct json *value = read_inner(reader, type->parts[i], (struct step){ .key = name });
        if (!value)
            return NULL;
        json_add(object, name, value);
    }
    return TAKE(object);
}

/* The items of an array or a map come in blocks. A block starts with its count of items, and an
 * empty block is the last. A negative count says that the block's size in bytes follows. */
struct blocks {
    uint64_t items_left; /* In the current block. */
    bool has_size;
    size_t size_after; /* How many bytes of the data the block must leave, if it has a size. */
    bool has_ended;    /* The empty block has been read. */
};

static bool start_block(struct reader *reader, struct blocks *blocks)
{
    int64_t count = 0;
    size_t size = 0;
    if (blocks->has_size && reader->rest.size != blocks->size_after)
        return fail(reader, "a block of items does not have the size that it states");
    if (!take_long(reader, &count) || (count < 0 && !take_length(reader, &size)))
        return false;
    if (size > reader->rest.size)
        return fail(reader, "the data is truncated: a block needs %zu bytes and has %zu", size,
                    reader->rest.size);

    *blocks = (struct blocks){
        .items_left = count < 0 ? -(uint64_t)count : (uint64_t)count,
        .has_size = count < 0,
        .size_after = reader->rest.size - size,
        .has_ended = count == 0,
    };
    return blocks->items_left <= DECODED_VALUES_MAX ||
           fail(reader, "a block has %" PRIu64 " items and the limit is %zu values",
                blocks->items_left, DECODED_VALUES_MAX);
}

/* Whether an item follows. If none does and the blocks have not ended, there was an error. */
static bool next_item(struct reader *reader, struct blocks *blocks)
{
    if (blocks->items_left == 0 && (!start_block(reader, blocks) || blocks->has_ended))
        return false;
    blocks->items_left--;
    return true;
}

static struct json *read_array(struct reader *reader, const struct avro_type *item_type)
{
    AUTO_JSON struct json *array = json_new_array();
    struct blocks blocks = { 0 };
    for (size_t index = 0; next_item(reader, &blocks); index++) {
        struct json *item = read_inner(reader, item_type, (struct step){ .index = index });
        if (!item)
            return NULL;
        json_append(array, item);
    }
    return blocks.has_ended ? TAKE(array) : NULL;
}

/* The members of a map, until all are read. Avro's own readers keep the last value of a repeated
 * key, and replacing members in a JSON object would take quadratic time. */
struct members {
    struct strings keys; /* In the order in which they first came. */
    struct map values;
};

static void free_value(void *value)
{
    json_free(value);
}

static void members_done(struct members *members)
{
    strings_done(&members->keys);
    map_clear(&members->values, free_value);
}

static struct json *read_map(struct reader *reader, const struct avro_type *value_type)
{
    DONE(members_done) struct members members = { 0 };
    struct blocks blocks = { 0 };
    while (next_item(reader, &blocks)) {
        AUTO_JSON struct json *string = read_string(reader, "the key of a map");
        const char *key = json_string(string);
        struct json *value =
            key ? read_inner(reader, value_type, (struct step){ .key = key }) : NULL;
        if (!value)
            return NULL;
        AUTO_JSON struct json *earlier = map_put(&members.values, slice_of(key), value);
        if (!earlier)
            strings_add(&members.keys, key);
    }
    if (!blocks.has_ended)
        return NULL;

    struct json *object = json_new_object();
    for (size_t i = 0; i < members.keys.count; i++) {
        const char *key = members.keys.items[i];
        json_add(object, key, map_remove(&members.values, slice_of(key)));
    }
    return object;
}

static struct json *read_value(struct reader *reader, const struct avro_type *type)
{
    if (type->kind != AVRO_UNION && ++reader->values > DECODED_VALUES_MAX)
        return fail(reader, "the values pass the limit of %zu", DECODED_VALUES_MAX);
    buffer_truncate(&reader->text, 0);

    size_t index = 0, length = 0;
    switch (type->kind) {
    case AVRO_NULL:
        return json_new_null();
    case AVRO_BOOLEAN:
        return read_boolean(reader);
    case AVRO_INT:
    case AVRO_LONG:
        return read_integer(reader, type);
    case AVRO_FLOAT:
    case AVRO_DOUBLE:
        return read_floating(reader, type->kind == AVRO_FLOAT);
    case AVRO_STRING:
        return read_string(reader, "a string");
    case AVRO_BYTES:
        return take_length(reader, &length) ? read_binary(reader, type, length) : NULL;
    case AVRO_FIXED:
        return read_binary(reader, type, type->size);
    case AVRO_ENUM:
        if (!take_index(reader, type->names.count, "enum", &index))
            return NULL;
        return new_text(reader, type->names.items[index]);
    case AVRO_UNION:
        if (!take_index(reader, type->part_count, "union", &index))
            return NULL;
        return read_value(reader, type->parts[index]);
    case AVRO_RECORD:
        return type->logical == AVRO_VARIABLE_DECIMAL ? read_variable_decimal(reader)
                                                      : read_record(reader, type);
    case AVRO_ARRAY:
        return may_nest(reader) ? read_array(reader, type->parts[0]) : NULL;
    case AVRO_MAP:
        return may_nest(reader) ? read_map(reader, type->parts[0]) : NULL;
    }
    abort();
}

int avro_decode(const struct avro_schema *schema, struct slice bytes, struct json **ret_value,
                struct error *err)
{
    struct reader reader = { .rest = bytes.data ? bytes : slice_of(""), .err = err };
    AUTO_JSON struct json *value = schema->root->kind == AVRO_BYTES
                                       ? read_binary(&reader, schema->root, bytes.size)
                                       : read_value(&reader, schema->root);
    buffer_done(&reader.text);
    if (!value)
        return -1;
    if (reader.rest.size > 0)
        return error_set(err, ERR_MALFORMED,
                         "bytes are left over: the value takes %zu of %zu, so it may have been "
                         "written with another schema",
                         bytes.size - reader.rest.size, bytes.size);
    *ret_value = TAKE(value);
    return 0;
}
