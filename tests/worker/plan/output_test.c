#include "worker/plan/output.h"

#include <string.h>

#include "shared/base/text.h"
#include "tests/support/test.h"

/* Where we differ from Zeroth on purpose. A payload of NULL is a refusal. */
static const struct {
    const char *name, *payload;
} departures[] = {
    { "json_stdout_nan", NULL },
    { "json_stdout_infinity", NULL },
    { "tagged_stdout_json_u2028_in_string", "{\"s\":\"a\\u2028b\"}" },
};

static const char *expected_payload(const struct json *vector)
{
    for (size_t i = 0; i < ARRAY_LENGTH(departures); i++)
        if (text_equal(json_get_string(vector, "name"), departures[i].name))
            return departures[i].payload;
    return json_string(json_at(vector, "/expect/payload"));
}

TEST_VECTORS(output_is_read_as_zeroth_reads_it, "extract_output")
{
    int mode = text_choice(json_get_string(vector, "mode"), output_mode_names);
    ck_assert_int_eq(mode < 0, text_equal(json_get_string(vector, "name"), "xml_stdout_unknown"));
    if (mode < 0)
        return;

    AUTO_BUFFER struct buffer bytes =
        vector_bytes(vector, mode == OUTPUT_FILE_JSON ? "/file" : "/stdout");
    size_t padded = (size_t)json_integer(json_get(vector, "file_pad_to"), (int64_t)bytes.size);
    ck_assert_uint_le(padded, COLLECTED_BYTES_MAX);
    memset(buffer_reserve(&bytes, padded - bytes.size), ' ', padded - bytes.size);
    buffer_commit(&bytes, padded - bytes.size);

    AUTO_JSON struct json *output = NULL;
    struct error err;
    int status = output_extract((enum output_mode)mode, &(struct capture){ .bytes = bytes },
                                json_integer(json_get(vector, "exit_code"), 0), JSON_DEPTH_MAX,
                                &output, &err);
    if (!expected_payload(vector)) {
        ASSERT_FAILS(status, ERR_OUTPUT_UNREADABLE, "JSON");
        return;
    }
    ASSERT_OK(status);
    AUTO_FREE char *payload = json_print(output, JSON_CANONICAL);
    ck_assert_str_eq(payload, expected_payload(vector));
    const struct json *is_object = json_at(vector, "/expect/freeform_ok");
    ck_assert_int_eq(json_type(output) == JSON_OBJECT, !is_object || json_is_true(is_object));
}

TEST(a_truncated_source_is_refused_by_every_mode_that_reads_it)
{
    AUTO_BUFFER struct buffer bytes = { 0 };
    buffer_add_text(&bytes, "{}");
    struct capture cut = { .bytes = bytes, .truncated = true };
    AUTO_JSON struct json *output = NULL;
    struct error err;
    for (enum output_mode mode = 0; mode < OUTPUT_EXIT_CODE_ONLY; mode++)
        ASSERT_FAILS(output_extract(mode, &cut, 0, JSON_DEPTH_MAX, &output, &err),
                     ERR_OUTPUT_TOO_LARGE, mode == OUTPUT_FILE_JSON ? OUTPUT_FILE_NAME : "stdout");
    ASSERT_OK(output_extract(OUTPUT_EXIT_CODE_ONLY, &cut, 3, JSON_DEPTH_MAX, &output, &err));
    assert_json(output, "{`exit_code`:3}");
}
