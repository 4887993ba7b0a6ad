/* Prints rows to standard output: as a table on a terminal, and otherwise as JSON Lines. Whatever a
 * row holds, it cannot steer the terminal. */
#pragma once

#include "shared/format/json.h"
#include "shared/settings/settings.h"

struct column {
    const char *title;    /* NULL ends a list of columns. */
    const char *pointers; /* JSON Pointers into a row, between spaces: the first that is set. */
    int width;            /* Shorter cells are padded, and longer ones are never cut. */
};

struct table {
    const struct column *columns;
    bool as_json;
    bool is_terminal;
    bool has_heading;
};

struct table table_new(const struct settings *settings, const struct column *columns);
void table_print(struct table *table, const struct json *row);

/* Prints one object: on a terminal with a member a line. */
void table_print_alone(const struct settings *settings, const struct json *object);

const struct json *column_value(const struct column *column, const struct json *row);
/* Adds a value as a cell shows it: nothing for null, and control characters as visible escapes. */
void table_add_text(struct buffer *out, const struct json *value);
