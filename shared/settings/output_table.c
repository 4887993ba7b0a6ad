#include "shared/settings/output_table.h"

#include <stdio.h>
#include <unistd.h>

#include "shared/base/text.h"

struct table table_new(const struct settings *settings, const struct column *columns)
{
    bool is_terminal = isatty(STDOUT_FILENO);
    return (struct table){
        .columns = columns,
        .as_json = !is_terminal || settings_switch(settings, SETTING_JSON),
        .is_terminal = is_terminal,
    };
}

const struct json *column_value(const struct column *column, const struct json *row)
{
    AUTO_STRINGS struct strings candidates = { 0 };
    strings_add_split(&candidates, column->pointers, ' ');
    const struct json *value = NULL;
    for (size_t i = 0; i < candidates.count && !json_is_set(value); i++)
        value = json_at(row, candidates.items[i]);
    return value;
}

static struct buffer text_of(const struct json *value)
{
    struct buffer text = { 0 };
    if (json_string(value))
        json_add_bytes_to(&text, json_string(value));
    else if (json_is_set(value))
        json_write(&text, value, JSON_SPACED);
    return text;
}

void table_add_text(struct buffer *out, const struct json *value)
{
    AUTO_BUFFER struct buffer text = text_of(value);
    text_add_printable(out, buffer_slice(&text));
}

static void add_cell(struct buffer *line, const struct json *row, const struct column *column)
{
    AUTO_BUFFER struct buffer text = text_of(column_value(column, row));
    struct slice trimmed = text_trim(buffer_slice(&text));
    text_add_printable(line, trimmed.size > 0 ? trimmed : slice_of("-"));
}

/* A NULL `row` gives the heading. */
static void print_line(const struct column *columns, const struct json *row)
{
    AUTO_BUFFER struct buffer line = { 0 };
    for (const struct column *column = columns; column->title; column++) {
        size_t end = line.size + (size_t)column->width;
        if (row)
            add_cell(&line, row, column);
        else
            buffer_add_text(&line, column->title);
        if (column[1].title)
            buffer_printf(&line, "%*s  ", end > line.size ? (int)(end - line.size) : 0, "");
    }
    puts(buffer_text(&line));
}

/* JSON may hold DEL and the C1 controls raw, and means the same with them escaped. */
static void print_json(const struct json *row, enum json_style style, bool is_terminal)
{
    AUTO_FREE char *text = json_print(row, style);
    if (!is_terminal) {
        puts(text);
        return;
    }
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (at[0] == 0xC2 && at[1] < 0xA0)
            printf("\\u%04x", *++at);
        else if (*at == 0x7F)
            printf("\\u%04x", *at);
        else
            putchar(*at);
    }
    putchar('\n');
}

void table_print(struct table *table, const struct json *row)
{
    if (table->as_json) {
        print_json(row, JSON_COMPACT, table->is_terminal);
        return;
    }
    if (!table->has_heading)
        print_line(table->columns, NULL);
    table->has_heading = true;
    print_line(table->columns, row);
}

void table_print_alone(const struct settings *settings, const struct json *object)
{
    struct table table = table_new(settings, NULL);
    print_json(object, table.as_json ? JSON_COMPACT : JSON_INDENTED, table.is_terminal);
}
