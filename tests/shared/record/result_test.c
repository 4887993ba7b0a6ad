#include "shared/record/result.h"

#include <string.h>

#include "shared/base/text.h"
#include "tests/support/test.h"

static const struct {
    enum error_code code;
    const char *status, *reason;
} verdicts[] = {
    { ERR_NONE, "succeeded", NULL },
    { ERR_UNIT_NOT_FOUND, "rejected", "unit_not_found" },
    { ERR_NONZERO_EXIT, "failed", "nonzero_exit" },
    { ERR_SYSTEM, "failed", "internal_error" },
    { ERR_TIMEOUT, "timed_out", "timeout" },
    { ERR_WORKER_LOST, "ambiguous", "worker_lost" },
};

TEST_ROWS(a_verdict_sets_status_reason_and_message, verdicts)
{
    AUTO_JSON struct json *result = result_new();
    result_set_verdict(result, &(struct error){ row->code, .message = "why" });
    ck_assert_str_eq(json_get_string(result, "status"), row->status);
    ck_assert_pstr_eq(json_get_string(result, "reason"), row->reason);
    ck_assert_pstr_eq(json_get_string(result, "message"), row->reason ? "why" : NULL);
}

/* Of characters that take from one to six bytes in print. */
static struct json *random_text(uint64_t *seed)
{
    static const uint32_t alphabet[] = { 'a', '"', '\\', '\n', 0, 1, 0x7F, 0xE9, 0x20AC, 0x1F680 };
    AUTO_BUFFER struct buffer bytes = { 0 };
    for (size_t left = test_random(seed, 4) == 0 ? 0 : test_random(seed, 400); left > 0; left--)
        utf8_encode(&bytes, alphabet[test_random(seed, ARRAY_LENGTH(alphabet))]);
    return json_new_bytes(buffer_slice(&bytes));
}

static size_t size_of(const struct json *value)
{
    AUTO_FREE char *text = json_print(value, JSON_COMPACT);
    return strlen(text);
}

/* Gives whether the stream was cut. */
static bool check_stream(const struct json *before, const struct json *after, const char *key)
{
    const char *lost = text_after(json_get_string(before, key), json_get_string(after, key));
    ck_assert_msg(lost, "%s is not a start of what it was", key);
    AUTO_FREE char *flag = string_format("%s_truncated", key);
    ck_assert_int_eq(json_is_true(json_get(after, flag)),
                     *lost || json_is_true(json_get(before, flag)));
    return *lost;
}

static void check_fit(const struct json *whole, size_t limit)
{
    AUTO_JSON struct json *result = json_copy(whole);
    AUTO_BUFFER struct buffer text = result_fit(result, limit);
    ck_assert_uint_le(text.size, limit);
    AUTO_JSON struct json *fitted = NULL;
    struct error err;
    ASSERT_OK(json_parse(buffer_slice(&text), &fitted, &err));
    assert_json(result, text.data);

    bool out_cut = check_stream(whole, fitted, "stdout");
    bool errors_cut = check_stream(whole, fitted, "stderr");
    /* No more room is wasted than part of a character, a flag and the quotes of each stream. */
    if (out_cut || errors_cut)
        ck_assert_uint_gt(text.size + 16, limit);

    AUTO_JSON struct json *bare = json_copy(whole);
    json_put_string(bare, "stdout", "");
    json_put_string(bare, "stderr", "");
    bool fits = size_of(bare) <= limit;
    ck_assert_pstr_eq(json_get_string(fitted, "reason"), fits ? NULL : "output_too_large");
    ck_assert_pstr_eq(json_string(json_at(fitted, "/output/text")),
                      fits ? json_string(json_at(whole, "/output/text")) : NULL);
}

TEST_LOOP(a_result_is_cut_to_fit_and_says_what_it_lost, 10, NULL)
{
    uint64_t seed = (uint64_t)_i;
    for (int round = 0; round < 50; round++) {
        AUTO_JSON struct json *result = result_new();
        json_put(result, "stdout", random_text(&seed));
        json_put(result, "stderr", random_text(&seed));
        json_put_boolean(result, "stdout_truncated", test_random(&seed, 4) == 0);
        json_add(json_put(result, "output", json_new_object()), "text", random_text(&seed));
        check_fit(result, 600 + test_random(&seed, 2500));
        check_fit(result, size_of(result));
    }
}

static void put_long_text(struct json *result, const char *key)
{
    AUTO_FREE char *text = string_format("%5000s", "");
    json_put_string(result, key, text);
}

TEST(neither_stream_crowds_out_the_other)
{
    AUTO_JSON struct json *result = result_new();
    put_long_text(result, "stdout");
    put_long_text(result, "stderr");
    AUTO_BUFFER struct buffer text = result_fit(result, 2500);
    ck_assert_uint_gt(strlen(json_get_string(result, "stdout")), 1000);
    ck_assert_uint_gt(strlen(json_get_string(result, "stderr")), 1000);
}

TEST(a_failure_keeps_its_reason_when_its_output_goes)
{
    AUTO_JSON struct json *result = result_new();
    put_long_text(result, "output");
    result_set_verdict(result, &(struct error){ ERR_OUTPUT_INVALID, .message = "why" });
    AUTO_BUFFER struct buffer text = result_fit(result, 1000);
    assert_contains(text.data, "\"reason\":\"output_invalid\",\"message\":\"why\",\"output\":null");
}
