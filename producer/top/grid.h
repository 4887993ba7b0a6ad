/* Laying rows of text out in columns that fit a window. No I/O happens here. */
#pragma once

#include "shared/format/json.h"

#define GRID_COLUMNS_MAX 12

struct grid_column {
    const char *title; /* NULL ends a list. */
    const char *key;   /* Of a member of each row. */
    int dispensable;   /* In a narrow window those with the highest go first, and 0 never. */
    bool is_number;
    bool may_shrink;
};

/* Adds a heading and at most `rows_max` more lines, of which the last counts the rows that are left
 * out. Whatever a row holds, they cannot steer a terminal. */
void grid_add(struct strings *lines, const struct grid_column *columns, const struct json *rows,
              int rows_max, int width);
/* Adds a text as one line, which is cut if it must be; or as several. */
void grid_add_line(struct strings *lines, const char *text, int width);
void grid_add_wrapped(struct strings *lines, const char *text, int width);
