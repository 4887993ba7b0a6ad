#include "shared/policy/record_file.h"

#include <string.h>

#include "shared/policy/bound_record.h"
#include "tests/support/policies.h"
#include "tests/support/test.h"

#define ENVELOPE "`unit`:`u`,`envelope`:true"
#define SAVED "{`schema`:`runfleet.record/1`,"

/* What pointers see of each record, or why there is none, with the file fed `step` bytes at a time.
 */
static struct json *read_file(const char *members, const char *quoted, size_t step)
{
    DONE(policies_done) struct policies policies = { 0 };
    DONE(record_file_done)
    struct record_file file = { .policy = test_bound_policy(members, &policies) };
    AUTO_FREE char *text = string_copy(quoted);
    for (char *quote = text; (quote = strchr(quote, '`'));)
        *quote = '"';
    struct json *seen = json_new_array();
    struct error err;
    for (struct slice rest = slice_of(text); !file.items.at_end;) {
        struct slice part = { rest.data, rest.size < step ? rest.size : step };
        rest = slice_from(rest, part.size);
        ASSERT_OK(record_file_feed(&file, part, &err));
        for (struct kafka_record *next; record_file_next(&file, &next, &err) > 0;) {
            AUTO_FREE struct kafka_record *record = next;
            DONE(bound_record_done) struct bound_record bound = { 0 };
            if (record->form == RECORD_UNREADABLE)
                json_append(seen, json_new_bytes(record->value));
            else if (bound_record_open(file.policy->binding, record, &bound, &err) < 0)
                json_append(seen, json_new_string(err.message));
            else
                json_append(seen, json_copy(bound.root));
        }
    }
    return seen;
}

static const struct {
    const char *members, *file, *pointer, *seen;
} files[] = {
    { "`unit`:`u`", "{`value`:1,`key`:2}\n[{`a`:1},\n{`a`:2}]", "",
      "[{`value`:1,`key`:2},{`a`:1},{`a`:2}]" },
    { "`unit`:`u`", SAVED "`value`:`{\\`a\\`: 1.0}`,`outcome`:`run`}\n" SAVED "`value`:null}", "",
      "[{`a`:1.0},null]" },
    { "`unit`:`u`,`for_each`:``", "[{`a`:1},{`a`:2}]\n[]", "", "[[{`a`:1},{`a`:2}],[]]" },
    { "`unit`:`u`,`format`:`text`", "\xef\xbb\xbf {a, \r\n\r\n[{}]\n" SAVED "`value`:`x\\ny`}", "",
      "[{`text`:` {a, `},{`text`:`[{}]`},{`text`:`x\\ny`}]" },
    { "`unit`:`u`,`format`:`bytes`", "{`base64`:`/wA=`}", "", "[{`base64`:`/wA=`}]" },
    { ENVELOPE, "\n{`value`:{`n`:9007199254740993}}", "/0",
      "{`key`:null,`value`:{`n`:9007199254740993},`headers`:{},`topic`:`orders`,`partition`:0,"
      "`offset`:2,`timestamp`:null}" },
    { ENVELOPE,
      "{`key`:{`base64`:`/w==`},`value`:null,`headers`:{`h`:`v`},`topic`:`other`,`partition`:4,"
      "`offset`:0,`timestamp`:5}",
      "/0",
      "{`key`:{`base64`:`/w==`},`value`:null,`headers`:{`h`:`v`},`topic`:`orders`,`partition`:4,"
      "`offset`:0,`timestamp`:5}" },
    { ENVELOPE, "{`op`:`c`,`key`:1}", "/0/value", "{`op`:`c`,`key`:1}" },
    { ENVELOPE, "{`value`:{},`offset`:`41`}", "/0/offset", "41" },
    { ENVELOPE, "{`value`:{},`timestamp`:1.7e12}", "/0/timestamp", "1700000000000" },
    { "`unit`:`u`,`format`:`registry`", "{`a`:1}\n" SAVED "`value`:`{}`,`decoded`:true}", "",
      "[{`a`:1},{}]" },
    { ENVELOPE ",`format`:`registry`,`key_format`:`registry`", "{`key`:7,`value`:{}}", "/0/key",
      "7" },
    { "`unit`:`u`,`format`:`registry`,`for_each`:`/items`", "{}", "/0",
      "`for_each needs an array, but the record has nothing at /items`" },
    { ENVELOPE ",`format`:`registry`,`for_each`:`/value/items`",
      "{`value`:{},`headers`:{`__value_schema_id`:{`base64`:`AAAAAAE=`}}}", "/0",
      "`for_each needs an array, but the record has nothing at /value/items`" },
    { ENVELOPE, "{}", "/0/value", "{}" },
    { ENVELOPE, "null", "/0/value", "null" },
    { ENVELOPE, "{`value`:`plain`}", "/0/value", "`plain`" },
    { ENVELOPE ",`key_format`:`json`", "{`key`:{`id`:7},`value`:{}}", "/0/key", "{`id`:7}" },
    { ENVELOPE ",`key_format`:`text`", "{`key`:`k`,`value`:{}}", "/0/key", "{`text`:`k`}" },
    { ENVELOPE ",`format`:`text`", "{`value`:{`text`:`a\\nb`}}", "/0/value", "{`text`:`a\\nb`}" },
    { ENVELOPE ",`format`:`text`", "null", "/0/value", "{`text`:`null`}" },
    { ENVELOPE ",`format`:`bytes`", "{`base64`:`AA==`}", "/0/value", "{`base64`:`AA==`}" },
};

TEST_ROWS(a_line_stands_for_the_record_that_its_topic_would_hold, files)
{
    AUTO_JSON struct json *whole = read_file(row->members, row->file, SIZE_MAX);
    AUTO_JSON struct json *bytewise = read_file(row->members, row->file, 1);
    assert_json(json_at(whole, row->pointer), row->seen);
    assert_json(json_at(bytewise, row->pointer), row->seen);
}

static const struct {
    const char *members, *line, *complaint;
} faults[] = {
    { ENVELOPE, "{`value`:{},`header`:{}}", "did you mean `headers`?" },
    { ENVELOPE, "{`value`:3,`currency`:`EUR`}", "write {\"value\": LINE}" },
    { ENVELOPE, "{`key`:`k`}", "no `value`" },
    { ENVELOPE, "{`value`:}", "not valid JSON" },
    { ENVELOPE ",`format`:`text`", "{`value`:3}", "has the format `text`" },
    { "`unit`:`u`,`format`:`bytes`", "/wA=", "so a line is {\"base64\"" },
    { "`unit`:`u`", SAVED "`topic`:`other`,`value`:`{}`}", "give --topic other" },
    { "`unit`:`u`,`format`:`text`", SAVED "`value`:`cut", "damaged" },
};

TEST_ROWS(a_bad_line_is_refused_and_the_next_is_read, faults)
{
    AUTO_FREE char *file = string_format("%s\n" SAVED "`value`:`{}`}", row->line);
    AUTO_JSON struct json *seen = read_file(row->members, file, SIZE_MAX);
    ck_assert_uint_eq(json_count(seen), 2);
    assert_contains(json_string(json_at(seen, "/0")), row->complaint);
    ck_assert_int_eq(json_type(json_at(seen, "/1")), JSON_OBJECT);
}

TEST(a_line_of_text_that_is_too_long_is_refused_whole)
{
    AUTO_BUFFER struct buffer file = { 0 };
    memset(buffer_reserve(&file, 9 * MIB), 'x', 9 * MIB);
    buffer_commit(&file, 9 * MIB);
    buffer_add_text(&file, "\nnext");
    AUTO_JSON struct json *seen = read_file("`unit`:`u`,`format`:`text`", file.data, MIB);
    ck_assert_uint_eq(json_count(seen), 2);
    assert_contains(json_string(json_first(seen)), "the limit is");
    assert_json(json_at(seen, "/1"), "{`text`:`next`}");
}
