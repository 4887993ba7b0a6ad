#include "shared/format/number.h"

#include <math.h>
#include <stdlib.h>

#include "tests/support/test.h"

TEST(numbers_are_ordered_by_their_exact_values)
{
    /* Each row is one value, and the rows rise. */
    static const char *const ladder[][2] = {
        { "-1e400", "-10E+399" },
        { "-2", "-2.0" },
        { "-1.5", "-15e-1" },
        { "-0", "0.0e9" },
        { "1e-400", "0.1e-399" },
        { "0.1", "0.100" },
        { "0.10000000000000000001", "1.0000000000000000001e-1" },
        { "100", "1e2" },
        { "9007199254740992", "9007199254740992.0" },
        { "9007199254740993", "9.007199254740993e15" },
    };
    for (size_t i = 0; i < ARRAY_LENGTH(ladder); i++) {
        for (size_t j = 0; j < ARRAY_LENGTH(ladder); j++) {
            int order = number_compare(ladder[i][0], ladder[j][1]);
            ck_assert_msg((order < 0) == (i < j) && (order > 0) == (i > j), "%s against %s gave %d",
                          ladder[i][0], ladder[j][1], order);
        }
    }
}

static const struct {
    const char *text;
    bool whole, fits;
    int64_t value;
} integers[] = {
    { "30.0", true, true, 30 },
    { "0.3e2", true, true, 30 },
    { "-0.0", true, true, 0 },
    { "-9223372036854775808", true, true, INT64_MIN },
    { "9223372036854775808", true, false, 0 },
    { "1e99999999999999999999", true, false, 0 },
    { "1e-99999999999999999999", false, false, 0 },
    { "1.00000000000000000001", false, false, 0 },
};

TEST_ROWS(a_whole_number_may_have_any_spelling, integers)
{
    int64_t value = 0;
    ck_assert_int_eq(number_is_whole(row->text), row->whole);
    ck_assert_int_eq(number_to_integer(row->text, &value), row->fits);
    ck_assert_int_eq(value, row->value);
}

/* What Python's repr() gives; "" for a number that no double holds. */
static const struct {
    const char *text, *canonical;
} spellings[] = {
    { "-0", "0" },
    { "-0.0", "-0.0" },
    { "123456789012345678901", "123456789012345678901" },
    { "1.50", "1.5" },
    { "1e15", "1000000000000000.0" },
    { "1e16", "1e+16" },
    { "1e23", "1e+23" },
    { "1e-4", "0.0001" },
    { "0.00001", "1e-05" },
    { "4.9e-324", "5e-324" },
    { "9.98e-322", "1e-321" },
    { "9.9999999999999694e-311", "1e-310" },
    { "2.2250738585072009e-308", "2.225073858507201e-308" },
    { "1e-999", "0.0" },
    { "5.684341886080801486968994140625e-14", "5.684341886080802e-14" },
    { "618970019642690137449562112.0", "6.189700196426902e+26" },
    { "-1e999", "" },
};

TEST_ROWS(the_canonical_spelling_is_pythons, spellings)
{
    AUTO_BUFFER struct buffer text = { 0 };
    ck_assert_int_eq(number_add_canonical(&text, row->text), *row->canonical != '\0');
    ck_assert_str_eq(buffer_text(&text), row->canonical);
}

TEST(a_double_of_any_magnitude_reads_back_exactly)
{
    uint64_t seed = 1;
    for (int exponent = -1074; exponent <= 1023; exponent++) {
        double value = ldexp(1 + (double)test_random(&seed, 1000003) / 1000003, exponent);
        AUTO_BUFFER struct buffer text = { 0 };
        number_add_double(&text, value);
        ck_assert(json_is_number_text(text.data));
        ck_assert_double_eq(strtod(text.data, NULL), value);
    }
}
