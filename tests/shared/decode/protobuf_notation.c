#include "tests/shared/decode/protobuf_notation.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/test.h"

static const char *add_items(struct buffer *out, const char *text);

static void add_varint(struct buffer *out, uint64_t bits)
{
    for (; bits >= 0x80; bits >>= 7)
        buffer_add_char(out, (char)(bits | 0x80));
    buffer_add_char(out, (char)bits);
}

static void add_with_length(struct buffer *out, uint64_t number, struct slice bytes)
{
    add_varint(out, number << 3 | 2);
    add_varint(out, bytes.size);
    buffer_add_slice(out, bytes);
}

/* These return what follows the text that they have read. */
static const char *add_field(struct buffer *out, const char *text)
{
    char *rest;
    uint64_t number = strtoull(text, &rest, 10);
    if (rest[0] == '{') {
        AUTO_BUFFER struct buffer inner = { 0 };
        text = add_items(&inner, rest + 1);
        add_with_length(out, number, buffer_slice(&inner));
        return text + 1;
    }
    if (rest[0] == '(') {
        add_varint(out, number << 3 | 3);
        text = add_items(out, rest + 1);
        add_varint(out, number << 3 | 4);
        return text + 1;
    }
    if (rest[0] != ':')
        ck_abort_msg("bad notation at %.40s", text);
    if (rest[1] == '\'') {
        const char *end = strchr(rest + 2, '\'');
        add_with_length(out, number, (struct slice){ rest + 2, (size_t)(end - rest - 2) });
        return end + 1;
    }
    add_varint(out, number << 3);
    add_varint(out, strtoull(rest + 1, &rest, 10));
    return rest;
}

static const char *add_items(struct buffer *out, const char *text)
{
    while (*text && *text != '}' && *text != ')') {
        if (*text == ' ')
            text++;
        else if (*text != 'x')
            text = add_field(out, text);
        else
            for (text++; isxdigit((unsigned char)*text); text += 2)
                buffer_add_char(out, (char)strtol((char[]){ text[0], text[1], '\0' }, NULL, 16));
    }
    return text;
}

struct buffer notation_bytes(const char *text)
{
    struct buffer bytes = { 0 };
    ck_assert_str_eq(add_items(&bytes, text), "");
    return bytes;
}

int notation_parse(const char *file, const char *const *references,
                   struct protobuf_schema **ret_schema, struct error *err)
{
    struct buffer buffers[4];
    struct slice slices[ARRAY_LENGTH(buffers)];
    size_t count = 0;
    for (; references && count < ARRAY_LENGTH(buffers) && references[count]; count++) {
        buffers[count] = notation_bytes(references[count]);
        slices[count] = buffer_slice(&buffers[count]);
    }
    AUTO_BUFFER struct buffer bytes = notation_bytes(file);
    int status = protobuf_schema_parse(buffer_slice(&bytes), slices, count, ret_schema, err);
    while (count > 0)
        buffer_done(&buffers[--count]);
    return status;
}

int notation_decode(const char *file, const char *data, struct json **ret_value, struct error *err)
{
    AUTO(protobuf_schema_free) struct protobuf_schema *schema = NULL;
    ck_assert_msg(notation_parse(file, NULL, &schema, err) == 0, "%s", err->message);
    AUTO_BUFFER struct buffer bytes = notation_bytes(data);
    return protobuf_decode(schema, NULL, 0, buffer_slice(&bytes), ret_value, err);
}

void assert_decodes(const char *file, const char *data, const char *expected)
{
    struct error err;
    AUTO_JSON struct json *value = NULL;
    if (expected[0] == '!') {
        ASSERT_FAILS(notation_decode(file, data, &value, &err), ERR_MALFORMED, expected + 1);
    } else {
        ASSERT_OK(notation_decode(file, data, &value, &err));
        assert_json(value, expected);
    }
}
