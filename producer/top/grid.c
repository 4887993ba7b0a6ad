#include "producer/top/grid.h"

#include <locale.h>
#include <string.h>
#include <wchar.h>

#include "shared/base/text.h"
#include "shared/settings/output_table.h"

#define GAP 2
#define SHRUNK_WIDTH 12
#define CUT_MARK '~'

/* Texts are UTF-8 whatever the user's locale is. */
static int cells_of(uint32_t character)
{
    static locale_t unicode;
    if (character < 0x80 || (!unicode && !(unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL))))
        return 1;
    locale_t usual = uselocale(unicode);
    int cells = wcwidth((wchar_t)character);
    uselocale(usual);
    return cells < 0 ? 1 : cells;
}

/* The longest start of a printable text that takes at most `width` cells. */
static struct slice fit(struct slice text, int width, int *ret_cells)
{
    size_t size = 0;
    int cells = 0;
    uint32_t character;
    for (size_t step;
         size < text.size && (step = utf8_decode(slice_from(text, size), &character)) &&
         cells + cells_of(character) <= width;
         size += step)
        cells += cells_of(character);
    *ret_cells = cells;
    return (struct slice){ text.data, size };
}

/* Gives the cells that it has taken. */
static int add_cut(struct buffer *line, struct slice text, int width)
{
    int cells;
    bool is_cut = fit(text, width, &cells).size < text.size;
    buffer_add_slice(line, fit(text, width - is_cut, &cells));
    if (is_cut)
        buffer_add_char(line, CUT_MARK);
    return cells + is_cut;
}

static void add_printable_line(struct strings *lines, struct slice text, int width)
{
    AUTO_BUFFER struct buffer line = { 0 };
    while (text.size > 0 && text.data[text.size - 1] == ' ')
        text.size--;
    add_cut(&line, text, width);
    strings_add(lines, buffer_text(&line));
}

void grid_add_line(struct strings *lines, const char *text, int width)
{
    AUTO_BUFFER struct buffer printable = { 0 };
    text_add_printable(&printable, slice_of(text));
    add_printable_line(lines, buffer_slice(&printable), width);
}

void grid_add_wrapped(struct strings *lines, const char *text, int width)
{
    AUTO_BUFFER struct buffer printable = { 0 };
    text_add_printable(&printable, slice_of(text));
    int cells;
    for (struct slice rest = buffer_slice(&printable), part;
         (part = fit(rest, width, &cells)).size > 0; rest = slice_from(rest, part.size)) {
        const char *space = part.size < rest.size ? memrchr(part.data, ' ', part.size) : NULL;
        if (space)
            part.size = (size_t)(space + 1 - part.data);
        add_printable_line(lines, part, width);
    }
}

/* A NULL `row` is the heading. */
static struct buffer text_of(const struct grid_column *column, const struct json *row)
{
    struct buffer text = { 0 };
    table_add_text(&text, json_get(row, column->key));
    if (text.size == 0)
        buffer_add_text(&text, row ? "-" : column->title);
    return text;
}

static int cells_in(const struct grid_column *column, const struct json *row, int most)
{
    AUTO_BUFFER struct buffer text = text_of(column, row);
    int cells;
    fit(buffer_slice(&text), most, &cells);
    return cells;
}

/* Takes a cell from the widest column that may shrink, or else a whole column away. */
static bool narrow(const struct grid_column *columns, int *widths, bool keeps_all)
{
    int best = -1;
    for (int i = 0; columns[i].title; i++) {
        if (keeps_all ? columns[i].may_shrink && widths[i] > SHRUNK_WIDTH &&
                            (best < 0 || widths[i] > widths[best])
                      : widths[i] > 0 &&
                            columns[i].dispensable > (best < 0 ? 0 : columns[best].dispensable))
            best = i;
    }
    if (best >= 0)
        widths[best] = keeps_all ? widths[best] - 1 : 0;
    return best >= 0;
}

static int total_of(const struct grid_column *columns, const int *widths, bool is_shrunk)
{
    int total = -GAP;
    for (int i = 0; columns[i].title; i++)
        if (widths[i] > 0)
            total +=
                GAP + (is_shrunk && columns[i].may_shrink && widths[i] > SHRUNK_WIDTH ? SHRUNK_WIDTH
                                                                                      : widths[i]);
    return total;
}

static void choose_widths(const struct grid_column *columns, const struct json *rows, int count,
                          int width, int *widths)
{
    for (int i = 0; columns[i].title; i++) {
        widths[i] = cells_in(&columns[i], NULL, width);
        const struct json *row = json_first(rows);
        for (int left = count; left > 0; left--, row = json_next(row)) {
            int cells = cells_in(&columns[i], row, width);
            widths[i] = cells > widths[i] ? cells : widths[i];
        }
    }
    while (total_of(columns, widths, true) > width && narrow(columns, widths, false))
        continue;
    while (total_of(columns, widths, false) > width && narrow(columns, widths, true))
        continue;
}

static void add_row(struct strings *lines, const struct grid_column *columns, const int *widths,
                    const struct json *row, int width)
{
    AUTO_BUFFER struct buffer line = { 0 };
    for (int i = 0; columns[i].title; i++) {
        if (widths[i] == 0)
            continue;
        AUTO_BUFFER struct buffer text = text_of(&columns[i], row);
        AUTO_BUFFER struct buffer cell = { 0 };
        int padding = widths[i] - add_cut(&cell, buffer_slice(&text), widths[i]);
        int before = columns[i].is_number ? padding : 0;
        buffer_printf(&line, "%*s%s%*s", before, "", buffer_text(&cell), padding - before + GAP,
                      "");
    }
    add_printable_line(lines, buffer_slice(&line), width);
}

void grid_add(struct strings *lines, const struct grid_column *columns, const struct json *rows,
              int rows_max, int width)
{
    int total = (int)json_count(rows);
    int count = total <= rows_max ? total : rows_max - 1;
    int widths[GRID_COLUMNS_MAX] = { 0 };
    choose_widths(columns, rows, count, width, widths);
    add_row(lines, columns, widths, NULL, width);
    const struct json *row = json_first(rows);
    for (int left = count; left > 0; left--, row = json_next(row))
        add_row(lines, columns, widths, row, width);
    if (count < total && rows_max > 0) {
        AUTO_FREE char *rest = string_format("and %d more", total - count);
        grid_add_line(lines, rest, width);
    }
}
