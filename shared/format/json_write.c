/* The writer, in each of the styles. */
#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/format/json.h"
#include "shared/format/number.h"

static void write_value(struct buffer *out, const struct json *value, enum json_style style,
                        int depth);

static void write_escape(struct buffer *out, uint32_t code_point)
{
    static const char meanings[] = "\"\\\b\f\n\r\t", names[] = "\"\\bfnrt";
    const char *known =
        code_point < 0x80 ? memchr(meanings, (int)code_point, sizeof meanings - 1) : NULL;

    if (known) {
        buffer_add(out, (char[]){ '\\', names[known - meanings] }, 2);
    } else if (code_point < 0x10000) {
        buffer_add_text(out, "\\u");
        text_add_hex(out, (uint8_t[]){ (uint8_t)(code_point >> 8), (uint8_t)code_point }, 2);
    } else {
        write_escape(out, 0xD800 + ((code_point - 0x10000) >> 10));
        write_escape(out, 0xDC00 + (code_point & 0x3FF));
    }
}

static void write_string(struct buffer *out, const char *text, enum json_style style)
{
    const char *plain = text, *end = text + strlen(text);

    buffer_add_char(out, '"');
    while (text < end) {
        uint32_t c = (unsigned char)*text;
        struct slice rest = { text, (size_t)(end - text) };
        if (c >= 0x20 && c != '"' && c != '\\' && c != 0xC0 &&
            (c < 0x7F || style != JSON_CANONICAL) &&
            (c != 0xED || utf8_decode_surrogate(rest, &c) == 0)) {
            text++;
            continue;
        }
        buffer_add(out, plain, (size_t)(text - plain));
        plain = text += json_text_decode(rest, &c);
        write_escape(out, c);
    }
    buffer_add(out, plain, (size_t)(text - plain));
    buffer_add_char(out, '"');
}

static void write_number(struct buffer *out, const char *text, enum json_style style)
{
    size_t start = out->size;
    if (style != JSON_COMPACT && number_add_canonical(out, text) &&
        (style == JSON_CANONICAL || number_compare(buffer_text(out) + start, text) == 0))
        return;
    buffer_truncate(out, start);
    buffer_add_text(out, text);
}

/* Byte order is code point order, but for the encoded NUL, which follows the end of a key. */
static int rank(char byte)
{
    return byte == '\0' ? -1 : byte == '\xC0' ? 0 : (unsigned char)byte;
}

static int compare_keys(const void *left, const void *right)
{
    const char *a = json_key(*(const struct json *const *)left);
    const char *b = json_key(*(const struct json *const *)right);
    while (*a && *a == *b) {
        a++;
        b++;
    }
    return rank(*a) - rank(*b);
}

static void write_line_break(struct buffer *out, int depth)
{
    buffer_printf(out, "\n%*s", 2 * depth, "");
}

static void write_container(struct buffer *out, const struct json *container, enum json_style style,
                            int depth)
{
    bool is_object = json_type(container) == JSON_OBJECT;
    size_t count = 0;
    AUTO_FREE const struct json **items = memory_zeroed(json_count(container), sizeof(void *));
    JSON_FOR_EACH(item, container)
        items[count++] = item;
    if (is_object && style != JSON_COMPACT)
        qsort(items, count, sizeof(void *), compare_keys);

    buffer_add_char(out, is_object ? '{' : '[');
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            buffer_add_text(out, style == JSON_SPACED ? ", " : ",");
        if (style == JSON_INDENTED)
            write_line_break(out, depth + 1);
        if (is_object) {
            write_string(out, json_key(items[i]), style);
            buffer_add_text(out, style == JSON_SPACED || style == JSON_INDENTED ? ": " : ":");
        }
        write_value(out, items[i], style, depth + 1);
    }
    if (style == JSON_INDENTED && count > 0)
        write_line_break(out, depth);
    buffer_add_char(out, is_object ? '}' : ']');
}

static void write_value(struct buffer *out, const struct json *value, enum json_style style,
                        int depth)
{
    switch (json_type(value)) {
    case JSON_ABSENT:
    case JSON_NULL:
        buffer_add_text(out, "null");
        break;
    case JSON_BOOLEAN:
        buffer_add_text(out, json_is_true(value) ? "true" : "false");
        break;
    case JSON_NUMBER:
        write_number(out, json_number_text(value), style);
        break;
    case JSON_STRING:
        write_string(out, json_string(value), style);
        break;
    case JSON_ARRAY:
    case JSON_OBJECT:
        write_container(out, value, style, depth);
        break;
    }
}

void json_write(struct buffer *out, const struct json *value, enum json_style style)
{
    write_value(out, value, style, 0);
}

char *json_print(const struct json *value, enum json_style style)
{
    struct buffer text = { 0 };
    json_write(&text, value, style);
    return buffer_take_text(&text);
}
