/* Prints the rows that the client library gives. */
#pragma once

#include "shared/settings/output_table.h"

/* A row_handler whose context is a `struct table`. */
void print_row(const struct json *row, void *table);
/* Prints a table that has this one row. */
void print_only_row(const struct settings *settings, const struct column *columns,
                    const struct json *row);
