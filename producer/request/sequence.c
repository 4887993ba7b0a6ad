#include "producer/request/sequence.h"

#include <string.h>

#include "shared/base/text.h"
#include "shared/record/large.h"

#define BYTE_ORDER_MARK 0xFEFF
#define DOS_END_OF_FILE 0x1A

/* Moves on by `size` bytes. */
static void pass(struct sequence *self, size_t size)
{
    for (size_t end = self->at + size; self->at < end; self->at++) {
        struct slice rest = slice_from(self->text, self->at);
        if (*rest.data == '\n' || (*rest.data == '\r' && !slice_starts_with(rest, "\r\n"))) {
            self->counted++;
            self->line_start = self->at + 1;
        }
    }
}

/* Files that were joined have a byte order mark on a later line too. */
static size_t gap_size(struct slice rest)
{
    uint32_t character = 0;
    size_t size = utf8_decode(rest, &character);
    bool is_gap = character == ',' || character == BYTE_ORDER_MARK ||
                  character == DOS_END_OF_FILE ||
                  text_trim((struct slice){ rest.data, size }).size == 0;
    return is_gap ? size : 0;
}

static void skip_to_value(struct sequence *self)
{
    while (self->at < self->text.size) {
        struct slice rest = slice_from(self->text, self->at);
        bool is_bracket = *rest.data == (self->array_line > 0 ? ']' : '[');
        size_t size = is_bracket ? 1 : gap_size(rest);
        if (size == 0)
            return;
        if (is_bracket)
            self->array_line = self->array_line > 0 ? 0 : self->counted + 1;
        pass(self, size);
    }
}

/* Up to the bracket that closes it. What has none goes to the end of its line, for the parser to
 * complain about. */
static size_t value_size(struct slice rest)
{
    size_t depth = 0;
    bool in_string = false;
    for (size_t i = 0; i < rest.size; i++) {
        char byte = rest.data[i];
        bool ends_word = i > 0 && depth == 0 && !in_string && (byte == ',' || byte == ']');
        if (ends_word || ((in_string || depth == 0) && (byte == '\n' || byte == '\r')))
            return i;
        if (in_string && byte == '\\')
            i++;
        else if (byte == '"')
            in_string = !in_string;
        else if (!in_string && (byte == '{' || byte == '['))
            depth++;
        else if (!in_string && (byte == '}' || byte == ']') && depth > 0 && --depth == 0)
            return i + 1;
    }
    return rest.size;
}

/* Parses it again at its own place, so that the message has the file's line and column. */
static int explain(const struct sequence *self, struct slice value, struct error *err)
{
    AUTO_BUFFER struct buffer placed = { 0 };
    AUTO_JSON struct json *none = NULL;
    memset(buffer_reserve(&placed, self->counted), '\n', self->counted);
    buffer_commit(&placed, self->counted);
    for (size_t i = self->line_start; i < self->at; i++)
        if ((self->text.data[i] & 0xC0) != 0x80)
            buffer_add_char(&placed, ' ');
    buffer_add_slice(&placed, value);
    large_value_parse(buffer_slice(&placed), &none, err);
    return -1;
}

int sequence_next(struct sequence *self, struct json **ret_value, struct error *err)
{
    skip_to_value(self);
    if (self->at == self->text.size && self->array_line > 0) {
        self->line = self->array_line;
        return error_set(err, ERR_MALFORMED,
                         "the array has no closing bracket, so the file may be cut short");
    }
    if (self->at == self->text.size)
        return 0;

    self->line = self->counted + 1;
    struct slice value = slice_from(self->text, self->at);
    value.size = value_size(value);
    if (large_value_parse(value, ret_value, err) < 0)
        return explain(self, value, err);
    pass(self, value.size);
    return 1;
}
