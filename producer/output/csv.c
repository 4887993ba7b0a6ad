#include "producer/output/csv.h"

#include <string.h>
#include <strings.h>

#include "shared/base/text.h"

static bool would_be_converted(const struct buffer *cell)
{
    static const char *const signs[] = { "=", "+", "-", "@", "#", "'", "＝", "＋", "－", "＠" };
    struct slice trimmed = text_trim(buffer_slice(cell));
    for (size_t i = 0; i < ARRAY_LENGTH(signs); i++)
        if (slice_starts_with(trimmed, signs[i]))
            return true;

    const char *text = buffer_text(cell);
    bool is_numeric = strpbrk(text, "0123456789") && !text[strspn(text, "0123456789eE.,:/%$()+- ")];
    return is_numeric || strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0;
}

static void add_cell(struct buffer *out, const struct json *value)
{
    if (json_number_text(value) || !json_is_set(value)) {
        buffer_add_text(out, json_is_set(value) ? json_number_text(value) : "");
        return;
    }
    AUTO_BUFFER struct buffer cell = { 0 };
    table_add_text(&cell, value);
    buffer_add_text(out, json_string(value) && would_be_converted(&cell) ? "\"'" : "\"");
    for (size_t i = 0; i < cell.size; i++)
        buffer_add(out, cell.data[i] == '"' ? "\"\"" : &cell.data[i], 1U + (cell.data[i] == '"'));
    buffer_add_char(out, '"');
}

void csv_add_row(struct buffer *out, const struct column *columns, const struct json *row)
{
    for (const struct column *column = columns; column->title; column++) {
        if (row)
            add_cell(out, column_value(column, row));
        else
            buffer_add_text(out, column->title);
        buffer_add_text(out, column[1].title ? "," : "\r\n");
    }
}
