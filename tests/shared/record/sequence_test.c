#include "shared/record/sequence.h"

#include <string.h>

#include "tests/support/test.h"

#define LIMIT 40
#define LONG "0123456789012345678901234567890123456789"

/* A backquote stands for a double quote. Each item is shown as LINE=TEXT, and a fault as "!". */
static const char *const files[][2] = {
    { "{`a`:1}\n\n{`a`:2}", "1={`a`:1}|3={`a`:2}|" },
    { "{}\r\n \r\n{}\r{}\x1A", "1={}|3={}|4={}|" },
    { "[{`a`:[`]\\`}`]},{}]", "1={`a`:[`]\\`}`]}|1={}|" },
    { "[\n {\n  `a`: 1\n },\n {}\n]\n[{}]", "2={\n  `a`: 1\n }|5={}|7={}|" },
    { "{\r\n}\n\xEF\xBB\xBF{\n}{},\n", "1={\n}|3={\n}|4={}|" },
    { "{\n`a`: [\n{},\n{}\n]\n}", "1={\n`a`: [\n{},\n{}\n]\n}|" },
    { "{`a`:`\\\\`}\n{}", "1={`a`:`\\\\`}|2={}|" },
    { "[]", "" },
    { "\n[{},\n{}", "2={}|3={}|!" },

    /* Each bad line is one item, and takes no good line with it. */
    { "{}\n{`a`:1\n{}\n", "1={}|2={`a`:1|3={}|" },
    { "{`a`:1,\n{}\n", "1={`a`:1,|2={}|" },
    { "{`a`:\n{}\n{}", "1={`a`:|2={}|3={}|" },
    { "{`a`:[\n{}", "1={`a`:[|2={}|" },
    { "{`a`:\n{`b`:\nhello\n{}", "1={`a`:|2={`b`:|3=hello|4={}|" },
    { "{`a`:}{`b`:1}}\n{}", "1={`a`:}{`b`:1}}|2={}|" },
    { "{`a`:[1,\n{`b`}}}\n{}", "1={`a`:[1,|2={`b`}}}|3={}|" },
    { "{`a`:\n{}}x\n{}", "1={`a`:|2={}}x|3={}|" },
    { "  {`a`:1\n  {}", "1={`a`:1|2={}|" },
    { "{`a`:`b}\n{}", "1={`a`:`b}|2={}|" },
    { "{}\nhello, world\n {}", "1={}|2=hello, world|3={}|" },
    { "[INFO] ready\n[1,2]\n{}", "1=[INFO] ready|2=[1,2]|3={}|" },
    { "{`a`:`caf\xE9`}\n{}", "1={`a`:`caf\xE9`}|2={}|" },
    { "{}\n{}  {`a` 1}\n", "1={}|2={}|2={`a` 1}|" },
    { "[{},7,`a,b`,{}]", "1={}|1=7|1=`a,b`|1={}|" },

    /* No part of a broken object passes for a request. */
    { "{}[\n{}", "1={}[|2={}|" },
    { "{}]", "1={}]|" },
    { "{`a`:{}}, `b`:{}}\n{}", "1={`a`:{}}, `b`:{}}|2={}|" },
    { "[{`a`:{}}, `b`:1}]", "1={`a`:{}}, `b`:1}|" },
    { "{\n `a`: {}},\n `b`: [\n  {}\n ]\n}\n{}", "1={\n `a`: {}},\n `|7={}|" },
    { "{\n `a`: {\n  }\n }\n `b`: 1\n}\n{}", "1={\n `a`: {\n  }\n }\n `|7={}|" },
    { "[\n {\n  `a`: {}},\n  `b`: 1\n },\n {}\n]", "2={\n  `a`: {}},\n  `|6={}|" },
    { "{`a`:{}},\n `b`:1}\n{}", "1={`a`:{}},\n `|3={}|" },
    { "{`a`:1,\n `b`:2}\n\n{`a`:1,\n `b`:2}", "1={`a`:1,\n `b`:2}|4={`a`:1,\n `b`:2}|" },
    { "{\n `a`: `b,\n `c`:\n {}\n}\n{}", "1={\n `a`: `b,|6={}|" },
    { "{\n `a`: [\n  {}\n}\n{}", "1={\n `a`: [\n  {}\n}|5={}|" },

    { "{`a`:`" LONG "`}\n{}", "1={`a`:`01234567890123456789012345678901234|2={}|" },
    { "[{`a`:`" LONG "`},{}]", "1={`a`:`01234567890123456789012345678901234|1={}|" },
    { "{`a`:`" LONG "\n{}", "1={`a`:`01234567890123456789012345678901234|2={}|" },
    { LONG LONG "\n{}", "1=" LONG "0|2={}|" },
};

static void add_replacing(struct buffer *out, struct slice text, char from, char to)
{
    for (size_t i = 0; i < text.size; i++)
        buffer_add_char(out, (char)(text.data[i] == from ? to : text.data[i]));
}

static void feed(struct sequence *sequence, struct slice part, struct buffer *found)
{
    struct error err;
    ASSERT_OK(sequence_feed(sequence, part, &err));
    int status;
    for (struct sequence_item item; (status = sequence_next(sequence, &item, &err)) > 0;) {
        buffer_printf(found, "%zu=", item.line);
        add_replacing(found, item.text, '"', '`');
        buffer_add_char(found, '|');
    }
    if (status < 0) {
        assert_contains(err.message, "the array on line 2 has no closing bracket");
        buffer_add_char(found, '!');
    }
}

TEST_ROWS(items_are_found_with_their_lines_however_the_file_is_parted, files)
{
    AUTO_BUFFER struct buffer file = { 0 };
    add_replacing(&file, slice_of((*row)[0]), '`', '"');
    for (size_t part_bytes = 1; part_bytes <= file.size; part_bytes++) {
        DONE(sequence_done) struct sequence sequence = { .limit = LIMIT };
        AUTO_BUFFER struct buffer found = { 0 };
        for (struct slice rest = buffer_slice(&file); !sequence.at_end;) {
            struct slice part = { rest.data, rest.size < part_bytes ? rest.size : part_bytes };
            feed(&sequence, part, &found);
            rest = slice_from(rest, part.size);
        }
        ck_assert_str_eq(buffer_text(&found), (*row)[1]);
    }
}

static const char *const whole_lines[] = { "{}\n", "{}\r", "x\n", "{\n}\n", "[{}\n", "{\"a\n" };

TEST_ROWS(an_item_comes_out_with_the_end_of_its_line, whole_lines)
{
    DONE(sequence_done) struct sequence sequence = { .limit = LIMIT };
    AUTO_BUFFER struct buffer found = { 0 };
    feed(&sequence, slice_of(*row), &found);
    assert_contains(buffer_text(&found), "1=");
}

/* A start, and what then repeats. */
static const char *const endless[][2] = {
    { "{\"a\":\"", LONG }, { "{\"a\":[", "1,\n" }, { "{\"a\n", " 1\n" }, { "x", LONG },
    { "[", "    " },       { "{}", "    " },       { "{}\n", "\n" },     { "{", "[" },
};

TEST_ROWS(endless_text_is_one_item_and_is_not_kept, endless)
{
    DONE(sequence_done) struct sequence sequence = { .limit = LIMIT };
    AUTO_BUFFER struct buffer found = { 0 };
    feed(&sequence, slice_of((*row)[0]), &found);
    for (size_t i = 0; i < 1000; i++)
        feed(&sequence, slice_of((*row)[1]), &found);
    ck_assert_uint_le(sequence.text.size + sequence.brackets.size, 3 * (size_t)LIMIT);
    ck_assert_ptr_eq(strchr(buffer_text(&found), '|'), found.data + found.size - 1);
}

/* The record of a bound topic, which `once` also reads, may be deeper than a request. */
TEST(an_object_as_deep_as_a_record_may_be_comes_out_whole)
{
    AUTO_BUFFER struct buffer line = { 0 };
    for (size_t i = 0; i < JSON_RECORD_DEPTH_MAX; i++)
        buffer_add_text(&line, "{\"a\":");
    buffer_add_char(&line, '1');
    for (size_t i = 0; i < JSON_RECORD_DEPTH_MAX; i++)
        buffer_add_char(&line, '}');
    buffer_add_char(&line, '\n');

    DONE(sequence_done) struct sequence sequence = { .limit = KIB };
    struct sequence_item item;
    struct error err;
    ASSERT_OK(sequence_feed(&sequence, buffer_slice(&line), &err));
    ck_assert_int_eq(sequence_next(&sequence, &item, &err), 1);
    ck_assert_uint_eq(item.text.size, line.size - 1);
}
