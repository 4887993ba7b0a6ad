/* Rows as RFC 4180 lines whose cells stay text in a spreadsheet. No I/O happens here. */
#pragma once

#include "shared/settings/output_table.h"

/* A NULL `row` gives the heading. Control characters become visible escapes, and a string that a
 * spreadsheet would take for a formula, a number, a date or a truth value gets an apostrophe. */
void csv_add_row(struct buffer *out, const struct column *columns, const struct json *row);
