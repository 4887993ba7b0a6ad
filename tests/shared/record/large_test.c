#include "shared/record/large.h"

#include "shared/record/request.h"
#include "tests/support/test.h"

static struct buffer many(const char *before, const char *part, const char *after)
{
    struct buffer text = { 0 };
    buffer_add_text(&text, before);
    for (size_t i = 0; i < LARGE_VALUE_ITEMS_MAX; i++)
        buffer_add_text(&text, part);
    buffer_add_text(&text, after);
    return text;
}

TEST(too_many_values_are_refused)
{
    AUTO_BUFFER struct buffer text = many("[", "0,", "0]");
    AUTO_JSON struct json *value = NULL;
    struct error err;
    ASSERT_FAILS(large_value_parse(buffer_slice(&text), &value, &err), ERR_MALFORMED,
                 "pass it as a file");
}

TEST(commas_in_a_string_are_no_values)
{
    AUTO_BUFFER struct buffer text = many("[\"\\\"", ",", "\"]");
    AUTO_JSON struct json *value = NULL;
    struct error err;
    ASSERT_OK(large_value_parse(buffer_slice(&text), &value, &err));
    ck_assert_uint_eq(json_count(value), 1);
}

static const struct {
    const char *content, *message;
} inputs[] = {
    { "\xEF\xBB\xBF{\"n\": 1.10}\r\n", NULL },
    { "", "the `input_blob`" },
    { "{\"n\": 1, \"n\": 2}", "the `input_blob`" },
    { "[]", "must be an object, not an array" },
};

TEST_ROWS(a_blob_is_an_input_if_it_holds_an_object, inputs)
{
    DONE(request_done) struct request request = { 0 };
    struct error err;
    ASSERT_OK(request_adopt(test_json("{`unit`:`a`}"), &request, &err));
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_add_text(&text, row->content);
    if (row->message) {
        ASSERT_FAILS(request_take_input(&request, &text, &err), ERR_INPUT_INVALID, row->message);
    } else {
        ASSERT_OK(request_take_input(&request, &text, &err));
        assert_json(request.input, "{`n`:1.10}");
    }
}
