/* Reads a backslash escape in text that need not be JSON: JSON's, and the \' of Python's repr(). */
#pragma once

#include "shared/base/buffer.h"

/* `text` starts with a backslash. Adds the character to `out`, and gives the escape's size, or 0 if
 * it is none. A text that ends half-way through one gives its whole size, and adds nothing. */
size_t escape_read(struct slice text, struct buffer *out);
