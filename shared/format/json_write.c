/* The writer, in each of the styles. */
#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/format/json_node.h"
#include "shared/format/number.h"

static void write_value(struct buffer *out, const struct json *value, enum json_style style,
                        int depth);

/* Most pieces are a few bytes, which take less time to copy than a call does. */
static inline void add(struct buffer *out, const char *bytes, size_t size)
{
    if (out->size + size >= out->capacity)
        buffer_reserve(out, size);
    memcpy(out->data + out->size, bytes, size);
    out->size += size;
    out->data[out->size] = '\0';
}

static inline void add_text(struct buffer *out, const char *text)
{
    add(out, text, strlen(text));
}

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

static void write_escaped(struct buffer *out, const char *text, enum json_style style)
{
    const char *plain = text, *end = text + strlen(text);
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
}

static void write_string(struct buffer *out, struct slice text, bool is_plain,
                         enum json_style style)
{
    add_text(out, "\"");
    if (is_plain)
        add(out, text.data, text.size);
    else
        write_escaped(out, text.data, style);
    add_text(out, "\"");
}

static void write_number(struct buffer *out, const char *text, enum json_style style)
{
    size_t start = out->size;
    if (number_add_canonical(out, text) &&
        (style == JSON_CANONICAL || strcmp(buffer_text(out) + start, text) == 0 ||
         number_compare(buffer_text(out) + start, text) == 0))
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

static void write_item(struct buffer *out, const struct json *container, const struct json *item,
                       bool is_first, enum json_style style, int depth)
{
    if (!is_first)
        add_text(out, ",");
    if (!is_first && style == JSON_SPACED)
        add_text(out, " ");
    if (style == JSON_INDENTED)
        write_line_break(out, depth);
    if (container->type == JSON_OBJECT) {
        write_string(out, (struct slice){ item->key, item->key_size }, item->has_plain_key, style);
        add_text(out, ":");
        if (style == JSON_SPACED || style == JSON_INDENTED)
            add_text(out, " ");
    }
    write_value(out, item, style, depth);
}

static void write_sorted(struct buffer *out, const struct json *object, enum json_style style,
                         int depth)
{
    size_t count = 0;
    AUTO_FREE const struct json **items = memory_resize(NULL, json_count(object), sizeof(void *));
    JSON_FOR_EACH(item, object)
        items[count++] = item;
    qsort(items, count, sizeof(void *), compare_keys);
    for (size_t i = 0; i < count; i++)
        write_item(out, object, items[i], i == 0, style, depth);
}

static void write_container(struct buffer *out, const struct json *container, enum json_style style,
                            int depth)
{
    bool is_object = container->type == JSON_OBJECT;
    add(out, is_object ? "{" : "[", 1);
    if (is_object && style != JSON_COMPACT && container->first != container->last)
        write_sorted(out, container, style, depth + 1);
    else
        for (const struct json *item = container->first; item; item = item->next)
            write_item(out, container, item, item == container->first, style, depth + 1);
    if (style == JSON_INDENTED && container->first)
        write_line_break(out, depth);
    add(out, is_object ? "}" : "]", 1);
}

static void write_value(struct buffer *out, const struct json *value, enum json_style style,
                        int depth)
{
    switch (json_type(value)) {
    case JSON_ABSENT:
    case JSON_NULL:
        add_text(out, "null");
        break;
    case JSON_BOOLEAN:
        buffer_add_text(out, json_is_true(value) ? "true" : "false");
        break;
    case JSON_NUMBER:
        if (style == JSON_COMPACT)
            add(out, value->text, value->text_size);
        else
            write_number(out, value->text, style);
        break;
    case JSON_STRING:
        write_string(out, (struct slice){ value->text, value->text_size }, value->has_plain_text,
                     style);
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
