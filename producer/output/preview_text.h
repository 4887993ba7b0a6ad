/* A preview as people read it. Whatever a record holds, it cannot steer the terminal. */
#pragma once

#include "producer/client/preview/preview.h"

/* Adds the lines for one row. Long values are cut, and so are long lists of elements. */
void preview_add_row(struct buffer *out, const struct json *row);
/* Adds one sentence, without a line's end. */
void preview_add_counts(struct buffer *out, const struct preview_counts *counts);
