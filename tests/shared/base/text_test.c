#include "shared/base/text.h"

#include "tests/support/test.h"

static const struct {
    uint32_t code_point;
    const char *bytes;
} characters[] = {
    { 0x7F, "\x7F" },
    { 0x80, "\xC2\x80" },
    { 0x7FF, "\xDF\xBF" },
    { 0x800, "\xE0\xA0\x80" },
    { 0xFFFF, "\xEF\xBF\xBF" },
    { 0x10000, "\xF0\x90\x80\x80" },
    { 0x10FFFF, "\xF4\x8F\xBF\xBF" },
};

TEST_ROWS(utf8_holds_at_each_boundary_and_is_never_cut, characters)
{
    AUTO_BUFFER struct buffer text = { 0 };
    utf8_encode(&text, row->code_point);
    ck_assert_str_eq(text.data, row->bytes);
    uint32_t code_point = 0;
    ck_assert_uint_eq(utf8_decode(slice_of(row->bytes), &code_point), text.size);
    ck_assert_uint_eq(code_point, row->code_point);

    size_t size = text.size;
    buffer_add_text(&text, row->bytes);
    ck_assert(utf8_is_valid(buffer_slice(&text)));
    for (size_t limit = 0; limit <= text.size; limit++)
        ck_assert_uint_eq(utf8_prefix(buffer_slice(&text), limit).size, limit / size * size);
}

static const char *const broken[] = {
    "\x80",
    "a\xC3",
    "\xC3(",
    "\xC0\x80",
    "\xE0\x9F\xBF",
    "\xED\xA0\x80",
    "\xF0\x8F\xBF\xBF",
    "\xF4\x90\x80\x80",
    "\xFF",
};

TEST_ROWS(stray_overlong_and_surrogate_bytes_are_not_utf8, broken)
{
    ck_assert(!utf8_is_valid(slice_of(*row)));
}

static const struct change {
    const char *text, *becomes;
} trims[] = {
    { "", "" }, { " \t\r\n\u3000", "" }, { "\u00a0 a b\u2028\x1F", "a b" },
    { " à", "à" }, /* Its last byte is also that of U+00A0. */
    { "a \xA0", "a \xA0" },
}, printables[] = {
    { "é ok", "é ok" }, { "a\nb\x1B[0m", "a\\nb\\u001b[0m" }, { "\xFF\xC2\x9B", "\\xff\\u009b" },
    { "\u2028", "\\u2028" },
}, typos[] = {
    { "inptu", "input" }, { "LABELS", "labels" }, { "timeout", "timeout_seconds" },
    { "unin", "unit" }, { "colour", NULL }, { "", NULL },
};

TEST_ROWS(trimming_knows_unicode_spaces, trims)
{
    ck_assert(slice_equal(text_trim(slice_of(row->text)), slice_of(row->becomes)));
    ck_assert_int_eq(text_is_blank(row->text), !*row->becomes);
}

TEST_ROWS(printable_text_cannot_steer_a_terminal, printables)
{
    AUTO_BUFFER struct buffer shown = { 0 };
    text_add_printable(&shown, slice_of(row->text));
    ck_assert_str_eq(shown.data, row->becomes);
}

TEST_ROWS(the_nearest_word_is_suggested_if_it_is_near, typos)
{
    static const char *const known[] = { "input", "unit", "labels", "timeout_seconds" };
    struct suggestion suggestion = { .word = row->text };
    for (size_t i = 0; i < ARRAY_LENGTH(known); i++)
        suggestion_offer(&suggestion, known[i]);
    ck_assert_pstr_eq(suggestion.best, row->becomes);
}

/* A refusal leaves the 7 that was there. */
static const struct {
    const char *text;
    int64_t value;
} integers[] = {
    { "010", 10 },
    { "-9223372036854775808", INT64_MIN },
    { "9223372036854775808", 7 },
    { "", 7 },
    { "-", 7 },
    { "+1", 7 },
    { " 1", 7 },
    { "1 ", 7 },
    { "1.0", 7 },
    { "0x1", 7 },
};

TEST_ROWS(an_integer_is_whole_decimal_and_in_range, integers)
{
    int64_t value = 7;
    ck_assert_int_eq(text_to_integer(row->text, &value), row->value != 7);
    ck_assert_int_eq(value, row->value);
}

static const int64_t spelt[] = { 0, 9, 10, -1, -10, 99, 100, INT64_MAX, INT64_MIN };

TEST_ROWS(an_integer_is_spelt_as_printf_does, spelt)
{
    AUTO_FREE char *wanted = string_format("%lld", (long long)*row);
    struct digits digits = text_of_integer(*row);
    ck_assert_str_eq(digits.text, wanted);
}

TEST(booleans_are_read_in_any_case)
{
    bool value = false;
    ck_assert(text_to_boolean("YES", &value) && value);
    ck_assert(text_to_boolean("Off", &value) && !value);
    ck_assert(!text_to_boolean("y", &value));
}

TEST(hex_is_lower_case_and_of_an_exact_length)
{
    AUTO_BUFFER struct buffer hex = { 0 };
    text_add_hex(&hex, "\x00\xAF", 2);
    ck_assert_str_eq(hex.data, "00af");
    ck_assert(text_is_hex("00af", 4));
    ck_assert(!text_is_hex("00AF", 4) && !text_is_hex("00af", 3) && !text_is_hex("00af", 5));
    ck_assert(!text_is_hex("00afx", 4) && !text_is_hex(NULL, 4));
}

TEST(choices_are_found_and_listed)
{
    static const char *const choices[] = { "a", "b", "c", NULL };
    AUTO_FREE char *list = text_list_choices(choices);
    ck_assert_str_eq(list, "a, b or c");
    ck_assert_int_eq(text_choice("c", choices), 2);
    ck_assert_int_eq(text_choice(NULL, choices), -1);
}
