/* The parser. Those of the usual libraries round numbers, cut strings at \u0000 or accept what is
 * not JSON. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/map.h"
#include "shared/base/text.h"
#include "shared/format/json.h"

/* Up to this many members, searching the object finds a repeated key faster than a map does. */
#define SMALL_OBJECT 32

struct reader {
    const char *start, *at, *end;
    int depth, depth_max;
    bool takes_surrogates;
    struct buffer token;
    struct error *err;
};

static struct json *read_value(struct reader *reader);

static int peek(const struct reader *reader)
{
    return reader->at < reader->end ? (unsigned char)*reader->at : -1;
}

static struct slice rest(const struct reader *reader)
{
    return (struct slice){ reader->at, (size_t)(reader->end - reader->at) };
}

/* Inline, so that the compiler knows the word. */
static inline bool skip(struct reader *reader, const char *word)
{
    size_t size = strlen(word);
    if (rest(reader).size < size || memcmp(reader->at, word, size) != 0)
        return false;
    reader->at += size;
    return true;
}

static void skip_space(struct reader *reader)
{
    for (int c; c = peek(reader), c == ' ' || c == '\n' || c == '\r' || c == '\t';)
        reader->at++;
}

PRINTF_LIKE(2, 3) static void *fail(struct reader *reader, const char *format, ...)
{
    size_t line = 1, column = 1;
    for (const char *c = reader->start; c < reader->at; c++) {
        line += *c == '\n';
        column = *c == '\n' ? 1 : column + ((*c & 0xC0) != 0x80);
    }

    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *cause = string_vformat(format, arguments);
    va_end(arguments);
    if (line == 1)
        error_record(reader->err, ERR_MALFORMED, 0, "%s, at column %zu", cause, column);
    else
        error_record(reader->err, ERR_MALFORMED, 0, "%s, at line %zu, column %zu", cause, line,
                     column);
    return NULL;
}

static void *fail_expecting(struct reader *reader, const char *expected)
{
    static const struct {
        const char *start, *found;
    } slips[] = {
        { "'", "a single quote (JSON has only double quotes)" },
        { "\xE2\x80\x9C", "a curly quote (JSON has only straight double quotes)" },
        { "\xEF\xBB\xBF", "a byte order mark" },
        { "\xFF\xFE", "UTF-16 (save it as UTF-8)" },
        { "\xFE\xFF", "UTF-16 (save it as UTF-8)" },
        { "\xC2\xA0", "a no-break space" },
        { "//", "a comment (JSON has none)" },
        { "/*", "a comment (JSON has none)" },
        { "NaN", "NaN (JSON has no such number; leave it out, or write null)" },
        { "Infinity", "Infinity (JSON has no such number; leave it out, or write a finite one)" },
    };
    for (size_t i = 0; i < ARRAY_LENGTH(slips); i++)
        if (slice_starts_with(rest(reader), slips[i].start))
            return fail(reader, "expected %s but found %s", expected, slips[i].found);

    int c = peek(reader);
    if (c < 0)
        return fail(reader, "expected %s but the text ends", expected);
    if (isprint(c))
        return fail(reader, "expected %s but found '%c'", expected, c);
    return fail(reader, "expected %s but found the byte 0x%02x", expected, (unsigned)c);
}

static bool skip_digits(struct reader *reader)
{
    const char *first = reader->at;
    while (isdigit(peek(reader)))
        reader->at++;
    return reader->at > first;
}

static bool skip_number(struct reader *reader)
{
    skip(reader, "-");
    if (!skip(reader, "0") && !skip_digits(reader))
        return false;
    if (skip(reader, ".") && !skip_digits(reader))
        return false;
    if (!skip(reader, "e") && !skip(reader, "E"))
        return true;
    if (!skip(reader, "+"))
        skip(reader, "-");
    return skip_digits(reader);
}

static struct json *read_number(struct reader *reader)
{
    const char *first = reader->at;
    if (!skip_number(reader))
        return fail_expecting(reader, "a digit");
    if (isdigit(peek(reader)))
        return fail(reader, "a number cannot start with 0");

    buffer_truncate(&reader->token, 0);
    buffer_add(&reader->token, first, (size_t)(reader->at - first));
    return json_new_number(buffer_text(&reader->token));
}

static bool read_code_unit(struct reader *reader, uint32_t *ret_unit)
{
    char digits[5] = { 0 };
    if (!skip(reader, "\\u"))
        return false;
    for (int i = 0; i < 4; i++) {
        if (!isxdigit(peek(reader)))
            return false;
        digits[i] = *reader->at++;
    }
    *ret_unit = (uint32_t)strtoul(digits, NULL, 16);
    return true;
}

/* Reads the second half of a surrogate pair if that comes next, and else stays in place. */
static bool read_low_surrogate(struct reader *reader, uint32_t *ret_low)
{
    const char *start = reader->at;
    if (read_code_unit(reader, ret_low) && *ret_low >= 0xDC00 && *ret_low <= 0xDFFF)
        return true;
    reader->at = start;
    return false;
}

static bool read_escape(struct reader *reader, struct buffer *out)
{
    static const char names[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *name =
        rest(reader).size > 1 ? memchr(names, reader->at[1], sizeof names - 1) : NULL;
    if (name) {
        buffer_add_char(out, meanings[name - names]);
        reader->at += 2;
        return true;
    }

    uint32_t unit, low;
    if (!read_code_unit(reader, &unit))
        return fail(reader, "a string holds an unknown escape (write \\\\ for a backslash)");
    if (unit >= 0xD800 && unit <= 0xDBFF && read_low_surrogate(reader, &low))
        unit = 0x10000 + ((unit - 0xD800) << 10) + (low - 0xDC00);
    else if (unit >= 0xD800 && unit <= 0xDFFF && !reader->takes_surrogates)
        return fail(reader, "a string holds half of a surrogate pair");
    if (unit == 0)
        buffer_add_text(out, "\xC0\x80");
    else
        utf8_encode(out, unit);
    return true;
}

/* Replaces the contents of `out` with the string that starts at the current quote. */
static bool read_string(struct reader *reader, struct buffer *out)
{
    buffer_truncate(out, 0);
    const char *plain = ++reader->at;
    for (;;) {
        int c = peek(reader);
        uint32_t code_point;
        if (c == '"' || c == '\\') {
            buffer_add(out, plain, (size_t)(reader->at - plain));
            if (skip(reader, "\""))
                return true;
            if (!read_escape(reader, out))
                return false;
            plain = reader->at;
        } else if (c < 0) {
            return fail_expecting(reader, "a closing quote");
        } else if (c < 0x20) {
            return fail(reader, "a string holds a raw control character (write \\u%04x)",
                        (unsigned)c);
        } else {
            size_t size = c < 0x80 ? 1 : utf8_decode(rest(reader), &code_point);
            if (size == 0)
                return fail(reader, "a string is not UTF-8");
            reader->at += size;
        }
    }
}

static bool read_elements(struct reader *reader, struct json *array)
{
    do {
        struct json *element = read_value(reader);
        if (!element)
            return false;
        json_append(array, element);
        skip_space(reader);
    } while (skip(reader, ","));
    return skip(reader, "]") || fail_expecting(reader, "',' or ']'");
}

static bool read_members(struct reader *reader, struct json *object)
{
    AUTO_BUFFER struct buffer key = { 0 };
    DONE(map_done) struct map keys = { 0 };
    size_t count = 0;

    do {
        skip_space(reader);
        if (peek(reader) != '"')
            return fail_expecting(reader, "a key in double quotes");
        if (!read_string(reader, &key))
            return false;

        if (++count == SMALL_OBJECT)
            JSON_FOR_EACH(member, object)
                map_put(&keys, slice_of(json_key(member)), object);
        if (count < SMALL_OBJECT ? json_get(object, buffer_text(&key))
                                 : map_put(&keys, buffer_slice(&key), object))
            return fail(reader, "the key \"%.64s\" is repeated", buffer_text(&key));

        skip_space(reader);
        if (!skip(reader, ":"))
            return fail_expecting(reader, "':'");
        struct json *value = read_value(reader);
        if (!value)
            return false;
        json_add(object, buffer_text(&key), value);
        skip_space(reader);
    } while (skip(reader, ","));
    return skip(reader, "}") || fail_expecting(reader, "',' or '}'");
}

static struct json *read_container(struct reader *reader)
{
    if (reader->depth == reader->depth_max)
        return fail(reader, "nested too deep: the depth limit is %d levels", reader->depth_max);

    bool is_object = *reader->at++ == '{';
    AUTO_JSON struct json *container = is_object ? json_new_object() : json_new_array();
    skip_space(reader);
    if (skip(reader, is_object ? "}" : "]"))
        return TAKE(container);

    reader->depth++;
    bool complete = is_object ? read_members(reader, container) : read_elements(reader, container);
    reader->depth--;
    return complete ? TAKE(container) : NULL;
}

static struct json *read_value(struct reader *reader)
{
    skip_space(reader);
    int c = peek(reader);
    if (c == '{' || c == '[')
        return read_container(reader);
    if (c == '"')
        return read_string(reader, &reader->token) ? json_new_string(buffer_text(&reader->token))
                                                   : NULL;
    if (c == '-' || isdigit(c))
        return read_number(reader);
    if (skip(reader, "true") || skip(reader, "false"))
        return json_new_boolean(c == 't');
    if (skip(reader, "null"))
        return json_new_null();
    return fail_expecting(reader, "a value");
}

/* `reader` has only its rules and `err` set. */
static int parse(struct slice text, struct reader reader, struct json **ret_value)
{
    reader.start = reader.at = text.data ? text.data : "";
    reader.end = reader.start + text.size;
    AUTO_JSON struct json *value = read_value(&reader);
    buffer_done(&reader.token);
    if (!value)
        return -1;

    skip_space(&reader);
    if (reader.at < reader.end) {
        fail_expecting(&reader, "the end of the text");
        return -1;
    }
    *ret_value = TAKE(value);
    return 0;
}

int json_parse(struct slice text, struct json **ret_value, struct error *err)
{
    return parse(text, (struct reader){ .depth_max = JSON_DEPTH_MAX, .err = err }, ret_value);
}

int json_parse_to_depth(struct slice text, int depth_max, struct json **ret_value,
                        struct error *err)
{
    struct reader reader = { .depth_max = depth_max, .takes_surrogates = true, .err = err };
    return parse(text, reader, ret_value);
}

int json_parse_data(struct slice text, struct json **ret_value, struct error *err)
{
    return json_parse_to_depth(text, JSON_DEPTH_MAX, ret_value, err);
}

int json_parse_record(struct slice text, struct json **ret_value, struct error *err)
{
    return json_parse_to_depth(text, JSON_RECORD_DEPTH_MAX, ret_value, err);
}

bool json_is_number_text(const char *text)
{
    struct reader reader = { .at = text, .end = text + strlen(text) };
    return skip_number(&reader) && reader.at == reader.end;
}
