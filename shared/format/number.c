#include "shared/format/number.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"

#define EXPONENT_MAX INT64_C(1000000000000000)

struct decimal decimal_read(const char *text)
{
    struct decimal decimal = { .negative = *text == '-' };
    bool after_point = false;

    for (text += decimal.negative; *text && *text != 'e' && *text != 'E'; text++) {
        if (*text == '.') {
            after_point = true;
        } else if (*text == '0' && decimal.digits.size == 0) {
            decimal.exponent -= after_point;
        } else {
            buffer_add_char(&decimal.digits, *text);
            decimal.exponent += !after_point;
        }
    }
    if (*text) {
        int64_t written = strtoll(text + 1, NULL, 10);
        decimal.exponent += written > EXPONENT_MAX    ? EXPONENT_MAX
                            : written < -EXPONENT_MAX ? -EXPONENT_MAX
                                                      : written;
    }

    size_t size = decimal.digits.size;
    while (size > 0 && decimal.digits.data[size - 1] == '0')
        size--;
    buffer_truncate(&decimal.digits, size);
    if (size == 0)
        decimal.exponent = 0;
    return decimal;
}

void decimal_done(struct decimal *decimal)
{
    buffer_done(&decimal->digits);
}

static int sign_of(const struct decimal *decimal)
{
    return decimal->digits.size == 0 ? 0 : decimal->negative ? -1 : 1;
}

int number_compare(const char *a, const char *b)
{
    DONE(decimal_done) struct decimal left = decimal_read(a);
    DONE(decimal_done) struct decimal right = decimal_read(b);

    int sign = sign_of(&left);
    if (sign != sign_of(&right))
        return sign - sign_of(&right);
    if (left.exponent != right.exponent)
        return left.exponent > right.exponent ? sign : -sign;
    int order = strcmp(buffer_text(&left.digits), buffer_text(&right.digits));
    return sign * order;
}

bool number_is_whole(const char *text)
{
    DONE(decimal_done) struct decimal decimal = decimal_read(text);
    return decimal.exponent >= (int64_t)decimal.digits.size;
}

static void add_zeros(struct buffer *out, int64_t count)
{
    while (count-- > 0)
        buffer_add_char(out, '0');
}

bool number_to_integer(const char *text, int64_t *ret_value)
{
    DONE(decimal_done) struct decimal decimal = decimal_read(text);
    int64_t zeros = decimal.exponent - (int64_t)decimal.digits.size;
    if (zeros < 0 || decimal.exponent > 19)
        return false;

    AUTO_BUFFER struct buffer plain = { 0 };
    buffer_printf(&plain, "%s0%s", decimal.negative ? "-" : "", buffer_text(&decimal.digits));
    add_zeros(&plain, zeros);
    return text_to_integer(buffer_text(&plain), ret_value);
}

static bool reads_back(const char *text, double value, bool is_float)
{
    return (is_float ? strtof(text, NULL) : strtod(text, NULL)) == value;
}

/* How many digits always survive the way to a number of this size and back. If `value` has a
 * shorter form, printing so many shows it, with trailing zeros. */
static int surviving_digits(double value, bool is_float)
{
    if (value >= (is_float ? FLT_MIN : DBL_MIN))
        return is_float ? FLT_DIG : DBL_DIG;
    /* A subnormal number is a multiple of the least one, and only as precise as that factor. */
    int digits = 1;
    uint64_t factor = (uint64_t)(value / (is_float ? FLT_TRUE_MIN : DBL_TRUE_MIN));
    for (; factor >= 200; factor /= 10)
        digits++;
    return digits;
}

/* The fewest digits that read back as `value`, which is not negative. */
static struct decimal shortest_decimal(double value, bool is_float)
{
    char text[40];
    for (int digits = surviving_digits(value, is_float);; digits++) {
        snprintf(text, sizeof text, "%.*e", digits - 1, value);
        if (reads_back(text, value, is_float))
            break;
        /* Above a power of two the doubles are twice as far apart as below it, so the next
         * decimal up may read back right where the nearest does not. */
        char *last = strchr(text, 'e') - 1;
        if (*last < '9' && (++*last, reads_back(text, value, is_float)))
            break;
    }
    return decimal_read(text);
}

static void add_shortest(struct buffer *out, double value, bool is_float)
{
    DONE(decimal_done) struct decimal decimal = shortest_decimal(fabs(value), is_float);
    const char *digits = buffer_text(&decimal.digits);
    int64_t count = (int64_t)decimal.digits.size, point = decimal.exponent;

    if (signbit(value))
        buffer_add_char(out, '-');
    if (count == 0) {
        buffer_add_text(out, "0.0");
    } else if (point < -3 || point > 16) {
        buffer_printf(out, "%c%s%se%+03" PRId64, digits[0], count > 1 ? "." : "", digits + 1,
                      point - 1);
    } else if (point <= 0) {
        buffer_add_text(out, "0.");
        add_zeros(out, -point);
        buffer_add_text(out, digits);
    } else if (point >= count) {
        buffer_add_text(out, digits);
        add_zeros(out, point - count);
        buffer_add_text(out, ".0");
    } else {
        buffer_printf(out, "%.*s.%s", (int)point, digits, digits + point);
    }
}

void number_add_double(struct buffer *out, double value)
{
    add_shortest(out, value, false);
}

void number_add_float(struct buffer *out, float value)
{
    add_shortest(out, value, true);
}

bool number_add_canonical(struct buffer *out, const char *text)
{
    if (!strpbrk(text, ".eE")) {
        buffer_add_text(out, strcmp(text, "-0") == 0 ? "0" : text);
        return true;
    }
    double value = strtod(text, NULL);
    if (isinf(value))
        return false;
    number_add_double(out, value);
    return true;
}
