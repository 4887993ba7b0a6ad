#include "shared/format/yaml.h"

#include <string.h>

#include "tests/support/test.h"

struct reading {
    const char *yaml;
    const char *json;
};

static const struct reading readings[] = {
    { "", "null" },
    { "# only a comment\n", "null" },
    { "%YAML 1.2\n---\na:\n...\n", "{`a`:null}" },
    { "\xEF\xBB\xBFname: Zürich\r\ntext: |\r\n  a\r\n  b\r\n",
      "{`name`:`Zürich`,`text`:`a\\nb\\n`}" },
    { "{\"a\": [1, \"2\"]}", "{`a`:[1,`2`]}" },
    { "[~, null, NULL, True, false, nULL, 'true', '']",
      "[null,null,null,true,false,`nULL`,`true`,``]" },
    { "[yes, no, on, 1:30, 1_000, 0b1, 2026-01-31, 1.2.3, -, ., 1e, '010']",
      "[`yes`,`no`,`on`,`1:30`,`1_000`,`0b1`,`2026-01-31`,`1.2.3`,`-`,`.`,`1e`,`010`]" },
    { "[0, +1, -2, .5, -.5, 1., 00.10, 1e3, 1.E-2, 0x1F, 0o755]",
      "[0,1,-2,0.5,-0.5,1.0,0.10,1e3,1.0E-2,31,493]" },
    { "[123456789012345678901234567890, 0.10000000000000000000001]",
      "[123456789012345678901234567890,0.10000000000000000000001]" },
    { "[!!str 1, !!int '1', !!float 1, ! 1, !!seq [], !!map {}]", "[`1`,1,1.0,`1`,[],{}]" },
    { "\"a\\0b\": \"1\\0\"", "{`a\\u0000b`:`1\\u0000`}" },
    { "{1: a, 010: b, true: c, ~: d, 1.0: e}", "{`1`:`a`,`010`:`b`,`true`:`c`,`~`:`d`,`1.0`:`e`}" },
    { "[&a {b: &c [1]}, *a, *c]", "[{`b`:[1]},{`b`:[1]},[1]]" },
    { "[&a [&a 1], *a, &a 2, *a]", "[[1],1,2,2]" },
    { "[{&k a: &n 1}, {*k : *k, *n : 2}]", "[{`a`:1},{`a`:`a`,`1`:2}]" },
    { "[&d {a: 1, b: 1}, {a: 2, <<: *d}, {<<: *d, b: 2}]",
      "[{`a`:1,`b`:1},{`a`:2,`b`:1},{`b`:2,`a`:1}]" },
    { "[{<<: [&x {a: 1}, {a: 2, b: 2}]}, *x]", "[{`a`:1,`b`:2},{`a`:1}]" },
    { "'<<': 1", "{`<<`:1}" },
};

TEST_ROWS(a_document_reads_by_the_core_schema, readings)
{
    AUTO_JSON struct json *value = NULL;
    struct error err;
    ASSERT_OK(yaml_parse(slice_of(row->yaml), &value, &err));
    assert_json(value, row->json);
}

TEST(utf16_is_read_in_either_byte_order)
{
    static const char texts[][10] = { "\xFF\xFE\xE9\0:\0 \0"
                                      "1\0",
                                      "\xFE\xFF\0\xE9\0:\0 \0"
                                      "1" };
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
        AUTO_JSON struct json *value = NULL;
        struct error err;
        ASSERT_OK(yaml_parse((struct slice){ texts[i], sizeof texts[i] }, &value, &err));
        assert_json(value, "{`é`:1}");
    }
}

static const struct {
    const char *yaml;
    const char *message;
} refusals[] = {
    { "a: 1\nb: 2\n'a': 3\n", "line 3, column 1: this key is repeated" },
    { "{1: a, '1': b}", "repeated" },
    { "{<<: {a: 1}, <<: {b: 1}}", "repeated" },
    { "a: 1\n---\nb: 2\n", "line 2, column 1: a second document" },
    { "mode: 0755", "line 1, column 7: a number with a leading zero" },
    { "-089", "leading zero" },
    { ".nan", "finite" },
    { "-.inf", "finite" },
    { "0x10000000000000000", "64 bits" },
    { "a: !secret x", "tag is not supported" },
    { "!!set {a}", "tag is not supported" },
    { "!!binary aGk=", "does not fit its tag" },
    { "!!int \"1\\0\"", "does not fit its tag" },
    { "a: *b", "no anchor" },
    { "cron: */5 * * * *", "line 1, column 7: put this value in quotes" },
    { "cron: * * * * *", "line 1, column 7: put this value in quotes" },
    { "é: 1\ncron: @daily", "line 2, column 7: put this value in quotes" },
    { "[&a 1, &a [*a]]", "its own anchor" },
    { "a: {{ template }}", "cannot be a key" },
    { "[&a [], {*a : 1}]", "cannot be a key" },
    { "a: 1\n<<: [1]\n", "line 2, column 1: << takes a mapping" },
    { "a:\n\tb: 1\n", "not tabs" },
    { "a: [1\nb: 2\n", "flow sequence from line 1" },
    { "a: 1\né: Z\xFCrich\n", "line 2, column 5: invalid leading UTF-8" },
};

TEST_ROWS(a_refusal_gives_the_place_and_the_cause, refusals)
{
    struct json *value = NULL;
    struct error err;
    ASSERT_FAILS(yaml_parse(slice_of(row->yaml), &value, &err), ERR_MALFORMED, row->message);
    ck_assert_ptr_null(value);
}

static void add_repeated(struct buffer *text, const char *part, size_t count)
{
    while (count-- > 0)
        buffer_add_text(text, part);
}

static void assert_refused(const struct buffer *text, const char *message)
{
    struct json *value = NULL;
    struct error err;
    ASSERT_FAILS(yaml_parse(buffer_slice(text), &value, &err), ERR_MALFORMED, message);
}

TEST(nesting_stops_at_the_limit_through_an_alias_too)
{
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_add_text(&text, "- &deep ");
    add_repeated(&text, "[", JSON_DEPTH_MAX - 1);
    add_repeated(&text, "]", JSON_DEPTH_MAX - 1);
    buffer_add_text(&text, "\n- *deep\n");
    AUTO_JSON struct json *value = NULL;
    struct error err;
    ASSERT_OK(yaml_parse(buffer_slice(&text), &value, &err));

    buffer_add_text(&text, "- [*deep]\n");
    assert_refused(&text, "line 3, column 4: lists and mappings nest more than 64");

    buffer_truncate(&text, 0);
    add_repeated(&text, "[", YAML_BYTES_MAX);
    assert_refused(&text, "column 65: lists and mappings nest");
    buffer_add_char(&text, '[');
    assert_refused(&text, "more than 1048576 bytes");
}

TEST(aliases_of_aliases_stop_at_the_limit)
{
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_add_text(&text, "- &a0 []\n");
    for (int i = 0; i < 40; i++)
        buffer_printf(&text, "- &a%d [*a%d, *a%d]\n", i + 1, i, i);
    assert_refused(&text, "expand to more than 16 MiB");
}

TEST(aliases_of_a_long_string_stop_at_the_limit)
{
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_add_text(&text, "- &a ");
    add_repeated(&text, "x", MIB / 2);
    add_repeated(&text, "\n- *a", 40);
    assert_refused(&text, "expand to more than 16 MiB");
}

static const struct yaml_limits limits = { .bytes = 120, .events = 24, .depth = 3 };

static const struct reading strict_readings[] = {
    { "a: [yes, No, ON, off, y, n, ~]", "{`a`:[true,false,true,false,`y`,`n`,null]}" },
    { "a: [0x1_0, -0b11, 1_000, 1:30, 1:00:00, 007, 0, 089, 0o7, 1:60]",
      "{`a`:[16,-3,1000,90,3600,7,0,`089`,`0o7`,`1:60`]}" },
    { "a: [1., .5, 1_0.2_5, 1.0e+3, 1:30.5, 1e3, 1.0e3, -.5]",
      "{`a`:[1.0,0.5,10.25,1.0e+3,90.5,`1e3`,`1.0e3`,`-.5`]}" },
    { "a: [2026-01-31, .inf, !!binary aGk=, !!set {b}]",
      "{`a`:[{`!!timestamp`:`2026-01-31`},{`!!float`:`.inf`},{`!!binary`:`aGk=`},"
      "{`!!set`:{`b`:null}}]}" },
    { "a: {on: 1, 2: 2, '2': 3}", "{`a`:{`? true`:1,`? 2`:2,`2`:3}}" },
    { "\xEF\xBB\xBF"
      "a: &unused [[]]",
      "{`a`:[[]]}" },
    { "a: [1,2,3,4,5,6,7,8,9,10,11,12,13,14,15]", "{`a`:[1,2,3,4,5,6,7,8,9,10,11,12,13,14,15]}" },
};

TEST_ROWS(a_strict_document_reads_by_yaml_1_1, strict_readings)
{
    AUTO_JSON struct json *value = NULL;
    enum yaml_fault fault;
    struct error err;
    ASSERT_OK(yaml_parse_strict(slice_of(row->yaml), &limits, &value, &fault, &err));
    assert_json(value, row->json);
}

static const struct {
    const char *yaml;
    enum yaml_fault fault;
} faults[] = {
    { "a: \xFF", YAML_FAULT_NOT_UTF8 },
    { "a: [1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16]", YAML_FAULT_TOO_COMPLEX },
    { "a: [&b 1, *b, [[]]]", YAML_FAULT_ALIAS },
    { "a: [&b 1, [[]], *b]", YAML_FAULT_TOO_DEEP },
    { "a: 1\na: 2\n---\n", YAML_FAULT_DOCUMENTS },
    { "a: 1\na: [\n", YAML_FAULT_SYNTAX },
    { "a: 010", YAML_FAULT_SYNTAX },
    { "a: 1:0:0:0:0:0:0:0:0:0:0:0", YAML_FAULT_SYNTAX },
    { "a: !!python/name:os.system x", YAML_FAULT_SYNTAX },
    { "- {yes: 1, on: 2}", YAML_FAULT_REPEATED_KEY },
    { "", YAML_FAULT_ROOT },
    { "on: 1", YAML_FAULT_ROOT },
    { "2026-01-31", YAML_FAULT_ROOT },
    { "!!set {a}", YAML_FAULT_ROOT },
};

TEST_ROWS(a_strict_document_has_the_fault_that_ranks_first, faults)
{
    struct json *value = NULL;
    enum yaml_fault fault;
    struct error err;
    ASSERT_FAILS(yaml_parse_strict(slice_of(row->yaml), &limits, &value, &fault, &err),
                 ERR_MALFORMED, "");
    ck_assert_int_eq(fault, row->fault);
}

TEST(a_damaged_document_is_refused_or_gives_valid_json)
{
    static const char marks[] = "&*!<:,[]{}-?'\"#|\n\t ._0x1e\xC3";
    uint64_t seed = 1;
    size_t accepted = 0;
    for (int round = 0; round < 20000; round++) {
        char text[] = "a: &a {b: [10, -2.5e+3, 0x1f, 1:30]}\nc:\n  <<: *a\n  d: !!str 1\n";
        for (int i = 0; i < 2; i++)
            text[test_random(&seed, sizeof text - 1)] = marks[test_random(&seed, sizeof marks - 1)];

        AUTO_JSON struct json *value = NULL;
        AUTO_JSON struct json *again = NULL;
        enum yaml_fault fault;
        struct error err;
        struct slice first_line = { text, strcspn(text, "\n") };
        if ((round % 2 ? yaml_parse(slice_of(text), &value, &err)
                       : yaml_parse_strict(first_line, &limits, &value, &fault, &err)) < 0)
            continue;
        AUTO_FREE char *printed = json_print(value, JSON_COMPACT);
        ASSERT_OK(json_parse(slice_of(printed), &again, &err));
        accepted++;
    }
    ck_assert_uint_gt(accepted, 1000);
}
