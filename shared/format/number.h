/* JSON numbers as exact decimal text. Every `text` here is a JSON number. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "shared/base/buffer.h"

/* The value is 0.DIGITS × 10^exponent. Zero has no digits; otherwise neither end is a zero. */
struct decimal {
    bool negative;
    struct buffer digits;
    int64_t exponent;
};

/* An exponent beyond ±10^15 is taken as that. */
struct decimal decimal_read(const char *text);
void decimal_done(struct decimal *decimal);

/* Orders two numbers by their exact values, as strcmp() does strings. */
int number_compare(const char *a, const char *b);

/* Whether the value is whole, as those of 30, 30.0 and 3e1 are. */
bool number_is_whole(const char *text);
/* False unless the value is whole and fits. */
bool number_to_integer(const char *text, int64_t *ret_value);

/* Adds the shortest text that reads back as the finite `value`, laid out as Python does. */
void number_add_double(struct buffer *out, double value);
/* The same for 32 bits: 0.1, where the double of that float would give 0.10000000149011612. */
void number_add_float(struct buffer *out, float value);

/* Adds an integer as it is written (but -0 as 0), and any other number as its double. Returns
 * false, and adds nothing, for one that is too large for a double. */
bool number_add_canonical(struct buffer *out, const char *text);
