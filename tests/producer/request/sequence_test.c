#include "producer/request/sequence.h"

#include <string.h>

#include "tests/support/test.h"

static const struct {
    const char *text;
    const char *found; /* LINE=VALUE of each, and then the line and a part of the fault. */
    const char *fault;
} files[] = {
    { "{\"a\":1}\n\n{\"a\":2}", .found = "1={\"a\":1} 3={\"a\":2} " },
    { "{}\r\n \r\n{}\r{}\x1A", .found = "1={} 3={} 4={} " },
    { "[{\"a\":[\"]\\\"}\"]},{}]", .found = "1={\"a\":[\"]\\\"}\"]} 1={} " },
    { "[\n {\n  \"a\": 1\n },\n {}\n]\n[{}]", .found = "2={\"a\":1} 5={} 7={} " },
    { "{\n}\n\xEF\xBB\xBF{\n}{}", .found = "1={} 3={} 4={} " },
    { "[]", .found = "" },
    { "\n[{},\n{}", "2={} 3={} 2", "no closing bracket" },
    { "{}\n{\"a\":1\n{}\n", "1={} 2", "line 3, column 1" },
    { "{}\n{}  {\"a\" 1}\n", "1={} 2={} 2", "line 2, column 10" },
    { "{\"a\":\"b}\n{}", "1", "column" },
    { "{}\nhello\n{}", "1={} 2", "line 2, column 1" },
    { "{}]", "1={} 1", "column 3" },
};

TEST_ROWS(values_are_found_with_their_lines, files)
{
    struct sequence sequence = { .text = slice_of(row->text) };
    AUTO_BUFFER struct buffer found = { 0 };
    struct error err;
    int status;
    for (struct json *value; (status = sequence_next(&sequence, &value, &err)) > 0;
         json_free(value)) {
        buffer_printf(&found, "%zu=", sequence.line);
        json_write(&found, value, JSON_COMPACT);
        buffer_add_char(&found, ' ');
    }
    if (status < 0)
        buffer_printf(&found, "%zu", sequence.line);
    ck_assert_str_eq(buffer_text(&found), row->found);
    ck_assert_msg(row->fault ? strstr(err.message, row->fault) != NULL : status == 0, "%s",
                  err.message);
}
