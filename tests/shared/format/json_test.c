#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/test.h"

static char *reprint(const char *text, enum json_style style)
{
    AUTO_JSON struct json *value = test_json(text);
    return json_print(value, style);
}

static const char *const exact[] = {
    "9007199254740993",
    "1.0",
    "1e999",
    "-0",
    "0.30000000000000004",
    "123456789012345678901234567890.000000000000000000001",
    "\"a\\u0000b\"",
    "{\"a\\u0000b\":1,\"a\\u0000c\":2,\"a\":3,\"A\":4}",
    "[[],{},null,true,false,\"é😀\"]",
};

TEST_ROWS(a_value_comes_back_as_it_was_written, exact)
{
    AUTO_FREE char *text = reprint(*row, JSON_COMPACT);
    ck_assert_str_eq(text, *row);
}

static const char *const malformed[] = {
    "",       " ",        "01",          "1.",        "-.5",          "+1",
    "1e",     "NaN",      "-Infinity",   "[1,]",      "{\"a\":1,}",   "{'a':1}",
    "{} {}",  "\"a",      "\"\\uZZZZ\"", "\"\\x41\"", "\"\\ud800\"",  "\"\\udc00\\ud800\"",
    "\"\t\"", "\"\xff\"", "tru",         "\f1",       "\"\xc0\x80\"", "{\"a\":1,\"\\u0061\":2}",
};

TEST_ROWS(what_rfc_8259_forbids_or_leaves_ambiguous_is_refused, malformed)
{
    struct json *value = NULL;
    struct error err;
    ASSERT_FAILS(json_parse(slice_of(*row), &value, &err), ERR_MALFORMED, "");
    ck_assert_ptr_null(value);
}

static const struct {
    const char *text, *compact, *canonical;
} cut[] = {
    { "\"é\\uD83D\"", "\"é\\ud83d\"", "\"\\u00e9\\ud83d\"" },
    { "\"\\ude00\\ud83d\\n\"", "\"\\ude00\\ud83d\\n\"", "\"\\ude00\\ud83d\\n\"" },
    { "\"\\ud83d\\ud83d\\ude00\"", "\"\\ud83d😀\"", "\"\\ud83d\\ud83d\\ude00\"" },
    { "\"\\ud83d\\u0000힣\"", "\"\\ud83d\\u0000힣\"", "\"\\ud83d\\u0000\\ud7a3\"" },
    { "{\"😀\":1,\"～\":2,\"\\ud83e\":3,\"\\ud83d\":4,\"힣\":5}",
      "{\"😀\":1,\"～\":2,\"\\ud83e\":3,\"\\ud83d\":4,\"힣\":5}",
      "{\"\\ud7a3\":5,\"\\ud83d\":4,\"\\ud83e\":3,\"\\uff5e\":2,\"\\ud83d\\ude00\":1}" },
};

TEST_ROWS(data_keeps_a_lone_surrogate_and_a_document_refuses_it, cut)
{
    AUTO_JSON struct json *value = NULL;
    struct error err;
    ASSERT_FAILS(json_parse(slice_of(row->text), &value, &err), ERR_MALFORMED, "surrogate");
    ASSERT_OK(json_parse_data(slice_of(row->text), &value, &err));
    ck_assert(json_has_surrogate(value));
    AUTO_FREE char *compact = json_print(value, JSON_COMPACT);
    AUTO_FREE char *canonical = json_print(value, JSON_CANONICAL);
    ck_assert_str_eq(compact, row->compact);
    ck_assert_str_eq(canonical, row->canonical);
}

TEST(the_bytes_of_a_surrogate_neither_enter_nor_leave_a_tree)
{
    struct json *none = NULL;
    struct error err;
    ASSERT_FAILS(json_parse_data(slice_of("\"\xED\xA0\xBD\""), &none, &err), ERR_MALFORMED,
                 "not UTF-8");
    AUTO_JSON struct json *raw = json_new_bytes(slice_of("\xED\xA0\xBD힣"));
    ck_assert(!json_has_surrogate(raw));

    AUTO_JSON struct json *text = test_json("`힣\\ud83d!`");
    AUTO_BUFFER struct buffer bytes = { 0 };
    json_add_bytes_to(&bytes, json_string(text));
    ck_assert_str_eq(buffer_text(&bytes), "힣\\ud83d!");
}

TEST(an_error_names_its_line_and_column)
{
    struct json *value = NULL;
    struct error err;
    ASSERT_FAILS(json_parse(slice_of("{\n  \"a\": x\n}"), &value, &err), ERR_MALFORMED,
                 "line 2, column 8");
}

TEST(nesting_stops_at_the_limit)
{
    char text[2 * (JSON_DEPTH_MAX + 1)];
    memset(text, '[', sizeof text / 2);
    memset(text + sizeof text / 2, ']', sizeof text / 2);

    AUTO_JSON struct json *value = NULL;
    struct error err;
    ASSERT_FAILS(json_parse((struct slice){ text, sizeof text }, &value, &err), ERR_MALFORMED,
                 "64");
    ASSERT_OK(json_parse((struct slice){ text + 1, sizeof text - 2 }, &value, &err));
}

static const struct {
    const char *text;
    enum json_style style;
    const char *expected;
} styled[] = {
    { "[1E5,1e16,0.00001,-0,-0.0]", JSON_CANONICAL, "[100000.0,1e+16,1e-05,0,-0.0]" },
    { "{`é`:1,`b`:2,`\\u0000`:3}", JSON_CANONICAL, "{\"\\u0000\":3,\"b\":2,\"\\u00e9\":1}" },
    { "`😀`", JSON_CANONICAL, "\"\\ud83d\\ude00\"" },
    { "{`b`:[1,2],`a`:`é`}", JSON_SPACED, "{\"a\": \"é\", \"b\": [1, 2]}" },
    { "[0.1000000000000000000001,1e999]", JSON_SPACED, "[0.1000000000000000000001, 1e999]" },
    { "{`a`:[1],`b`:{}}", JSON_INDENTED, "{\n  \"a\": [\n    1\n  ],\n  \"b\": {}\n}" },
};

TEST_ROWS(each_style_has_its_layout, styled)
{
    AUTO_FREE char *text = reprint(row->text, row->style);
    ck_assert_str_eq(text, row->expected);
}

TEST(every_power_of_two_reads_back_from_its_text)
{
    for (int exponent = -1074; exponent <= 1023; exponent++) {
        AUTO_JSON struct json *number = json_new_double(ldexp(1, exponent));
        ck_assert_double_eq(json_double(number, 0), ldexp(1, exponent));
    }
}

TEST(any_bytes_become_a_string_that_parses)
{
    uint64_t seed = 1;
    for (int round = 0; round < 5000; round++) {
        char bytes[12];
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] =
                "\0\"\\a\n\x80\xbf\xc0\xc3\xe2\xed\xa0\xf0\x9f\xf4\xff"[test_random(&seed, 16)];
        AUTO_JSON struct json *string = json_new_bytes((struct slice){ bytes, sizeof bytes });
        AUTO_FREE char *text = json_print(string, JSON_COMPACT);
        AUTO_JSON struct json *parsed = NULL;
        struct error err;
        ASSERT_OK(json_parse(slice_of(text), &parsed, &err));
        ck_assert_str_eq(json_string(parsed), json_string(string));
    }
}

TEST(a_damaged_document_is_refused_or_survives_a_round_trip)
{
    uint64_t seed = 2;
    for (int round = 0; round < 5000; round++) {
        char text[] = "{\"a\":[1,-2.5e3,true,null],\"b\":{\"c\":\"x\\u00e9\\ud83d\\ude00\"}}";
        text[test_random(&seed, sizeof text - 1)] = (char)test_random(&seed, 256);
        struct slice damaged = { text, sizeof text - 1 - test_random(&seed, 2) };
        AUTO_JSON struct json *value = NULL;
        AUTO_JSON struct json *again = NULL;
        struct error err;
        if (json_parse(damaged, &value, &err) < 0)
            continue;
        AUTO_FREE char *first = json_print(value, JSON_COMPACT);
        ASSERT_OK(json_parse(slice_of(first), &again, &err));
        AUTO_FREE char *second = json_print(again, JSON_COMPACT);
        ck_assert_str_eq(first, second);
    }
}

TEST(a_pointer_follows_escapes_and_indexes)
{
    AUTO_JSON struct json *value = test_json("{`a/b`:{`~`:[10,20]}}");
    assert_json(json_at(value, "/a~1b/~0/1"), "20");
    ck_assert_ptr_null(json_at(value, "/a~1b/~0/01"));
    ck_assert_ptr_null(json_at(value, "a"));
}

/* Text is searched eight bytes at a time for what needs an escape. */
TEST(every_byte_is_written_alike_wherever_it_stands)
{
    static const char filler[] = "aaaaaaaaaaaaaaaaaaaaaaaa";
    for (int byte = 1; byte < 256; byte++) {
        bool is_plain = byte >= ' ' && byte < 0x7F && byte != '"' && byte != '\\';
        AUTO_JSON struct json *alone = json_new_bytes((struct slice){ &(char){ (char)byte }, 1 });
        AUTO_FREE char *spelled = json_print(alone, JSON_CANONICAL);
        int size = (int)strlen(spelled) - 2;
        ck_assert_int_eq(size == 1, is_plain);
        for (int before = 0; before < 20; before++) {
            int after = (before + byte) % 10;
            AUTO_FREE char *text = string_format("%.*s%c%.*s", before, filler, byte, after, filler);
            AUTO_FREE char *inner =
                string_format("\"%.*s%.*s%.*s\"", before, filler, size, spelled + 1, after, filler);
            AUTO_FREE char *wanted = string_format("{%s:%s}", inner, inner);
            AUTO_JSON struct json *object = json_new_object();
            json_add(object, text, json_new_string(text));
            AUTO_FREE char *written = json_print(object, JSON_CANONICAL);
            ck_assert_str_eq(written, wanted);
        }
    }
}

TEST(members_keep_their_order_through_changes_at_either_end)
{
    AUTO_JSON struct json *object = test_json("{`a`:1,`a_key_that_is_too_long_for_its_node`:2}");
    struct json *moved = json_remove(object, "a_key_that_is_too_long_for_its_node");
    json_put_integer(object, "a", 3);
    json_add(object, json_key(moved), moved);
    json_put(object, json_key(moved), json_new_boolean(true));
    json_free(json_remove(object, "a"));
    json_put_integer(object, "", 4);
    json_put_integer(object, "", 5);
    AUTO_JSON struct json *copy = json_copy(object);
    AUTO_FREE char *text = json_print(copy, JSON_COMPACT);
    ck_assert_str_eq(text, "{\"a_key_that_is_too_long_for_its_node\":true,\"\":5}");
}
