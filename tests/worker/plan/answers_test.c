#include "worker/plan/answers.h"

#include <limits.h>
#include <string.h>

#include "tests/support/test.h"

#define ID "c0ffee"
#define LIMIT 80
#define LONG "0123456789012345678901234567890123456789012345678901234567890123456789"

/* A backquote stands for a double quote. */
static char *unquote(const char *text)
{
    char *copy = string_copy(text);
    for (char *at = copy; (at = strchr(at, '`'));)
        *at = '"';
    return copy;
}

/* With NULL for `printed`, all of the stream is. */
static const struct {
    const char *id, *stream;
    enum finding finding;
    const char *printed, *line;
} streams[] = {
    { NULL, "loading\n{`ready`: true}\nlate\n", FOUND_LINE, "loading\n", "{`ready`: true}\n" },
    { NULL, "99%{ `pid`:7, `ready`:true }\r\n", FOUND_LINE, "99%",
      "{ `pid`:7, `ready`:true }\r\n" },
    { NULL, "{`ready`: false}\n{`ready`: `true`}\n{`db`: {`ready`: true}}\n", .line = "" },
    { NULL, LONG LONG "\n{`ready`:true}\n", FOUND_LINE, LONG LONG "\n", "{`ready`:true}\n" },

    { ID, "a\n{`id`:`" ID "`,`output`:{}}\nb\n", FOUND_LINE, "a\n",
      "{`id`:`" ID "`,`output`:{}}\n" },
    { ID, "{`output`:{`a`:[`}\\``]},`id`:`" ID "`}\n", FOUND_LINE, "",
      "{`output`:{`a`:[`}\\``]},`id`:`" ID "`}\n" },
    { ID, "{ dots{`id`:`" ID "`,`error`:1}\n", FOUND_LINE, "{ dots",
      "{`id`:`" ID "`,`error`:1}\n" },
    { ID, "{`id`:`" ID "`,`output`:1}", FOUND_LINE, "", "{`id`:`" ID "`,`output`:1}" },
    /* These two get a verdict at once, and do not wait for the timeout. */
    { ID, "{`id`:`" ID "`}\n", FOUND_LINE, "", "{`id`:`" ID "`}\n" },
    { ID, "{`id`:`" ID "`,`output`:NaN}\n", FOUND_LINE, "", "{`id`:`" ID "`,`output`:NaN}\n" },

    { ID, "{`id`:`" ID "0`,`output`:{}}\n{`id`:`decaf0`,`output`:{}}\n", .line = "" },
    { ID, "{`id`:`" ID "`,`input`:{`output`:1}}\n{`id`:`" ID "`,`level`:`error`}\n", .line = "" },
    { ID, "{`log`:{`id`:`" ID "`,`output`:1}}\n{`id`:`" ID "`,`output`:1} sent\n", .line = "" },
    { ID, "{`id`:`" ID "`,\n`output`:1}\n{`ready`:true}\n{`id`:`" ID "`,`output`:`\\", .line = "" },

    { ID, "{`output`:`" LONG "`,`id`:`" ID "`}\n", FOUND_TOO_LONG, .line = "" },
    { ID, "{`id`:`" ID "`,`output`:`" LONG "`}\n", FOUND_TOO_LONG, .line = "" },
    { ID, LONG LONG "\n{`id`:`" ID "`}\n", FOUND_LINE, LONG LONG "\n", "{`id`:`" ID "`}\n" },

    { ID, "a\036" ID "+{`out\nb\n\036" ID ".put`:1}\nc\n", FOUND_LINE, "ab\n", "{`output`:1}" },
    { ID, LONG LONG "\036" ID ".{}\n", FOUND_LINE, LONG LONG, "{}" },
    { ID, "\036" ID "+" LONG "\n\036" ID "." LONG "\n", FOUND_TOO_LONG, "", "" },
    { ID, "\036decaf0.{}\n\036" ID "\n", .line = "" },
};

TEST_ROWS(a_stream_reads_the_same_in_chunks_of_any_size, streams)
{
    AUTO_FREE char *stream = unquote(row->stream);
    AUTO_FREE char *expected = unquote(row->printed ? row->printed : row->stream);
    AUTO_FREE char *line = unquote(row->line);
    DONE(answer_reader_done) struct answer_reader reader = { 0 };
    for (size_t most = 1; most <= strlen(stream); most++) {
        AUTO_BUFFER struct buffer printed = { 0 };
        enum finding finding = FOUND_NOTHING;
        answer_reader_expect(&reader, row->id, LIMIT);
        for (struct slice rest = slice_of(stream); rest.size > 0 && finding == FOUND_NOTHING;) {
            size_t size = rest.size < most ? rest.size : most;
            finding = answer_reader_feed(&reader, (struct slice){ rest.data, size }, &printed);
            rest = slice_from(rest, size);
        }
        if (finding == FOUND_NOTHING)
            finding = answer_reader_finish(&reader, &printed);
        ck_assert_int_eq(finding, row->finding);
        ck_assert_str_eq(buffer_text(&printed), expected);
        ck_assert_str_eq(buffer_text(&reader.line), line);
    }
}

TEST(a_line_without_an_end_is_not_kept)
{
    DONE(answer_reader_done) struct answer_reader reader = { 0 };
    AUTO_BUFFER struct buffer printed = { 0 };
    answer_reader_expect(&reader, ID, LIMIT);
    for (int i = 0; i < 1000; i++)
        ck_assert_int_eq(answer_reader_feed(&reader, slice_of(LONG), &printed), FOUND_NOTHING);
    ck_assert_uint_le(reader.line.size, PIPE_BUF);
    ck_assert_uint_eq(printed.size + reader.line.size, 1000 * strlen(LONG));
}
