#include "worker/plan/resident.h"

#include <string.h>

#include "tests/support/test.h"

#define SECRET "sk-live-51Hx9Qm2"

static const struct {
    const char *answer;
    enum error_code code;
    const char *told; /* The output, or a part of the message. */
    int64_t exit_code;
} answers[] = {
    { "{\"output\": {\"a\": 1e400}}", ERR_NONE, "{\"a\":1e400}", 0 },
    { "{\"output\": {}, \"error\": null}", ERR_NONE, "{}", 0 },
    { "{\"output\": {}, \"error\": \"\"}", ERR_NONE, "{}", 0 },
    { "{\"output\": null, \"error\": \"\"}", ERR_NONZERO_EXIT, "reports an error", 1 },
    { "{\"output\": {}, \"error\": \"no card\"}", ERR_NONZERO_EXIT, "an error: no card", 1 },
    { "{\"error\": {\"code\": 7}, \"exit_code\": 65}", ERR_NONZERO_EXIT, "{\"code\":7}", 65 },
    { "{\"error\": \"x\", \"exit_code\": 0}", ERR_NONZERO_EXIT, "x", 1 },
    { "{\"error\": \"x\", \"exit_code\": 256}", ERR_NONZERO_EXIT, "x", 1 },
    { "{\"id\": \"1\"}", ERR_OUTPUT_INVALID, "neither", 0 },
    { "{\"output\": NaN}", ERR_OUTPUT_UNREADABLE, "not valid JSON", 0 },
    { "", ERR_OUTPUT_UNREADABLE, "without an answer", 0 },
    { "{\"output\": {\"a\": \"" SECRET "\"}}", ERR_NONE, "REDACTED", 0 },
    { "{\"error\": \"bad key " SECRET "\"}", ERR_NONZERO_EXIT, "bad key [REDACTED", 1 },
    { "{\"output\": " SECRET "}", ERR_OUTPUT_UNREADABLE, "not valid JSON", 0 },
};

TEST_ROWS(an_answer_gives_an_output_or_a_reason_and_no_secret, answers)
{
    DONE(secrets_done) struct secrets secrets = { 0 };
    if (strstr(row->answer, SECRET))
        secrets_add(&secrets, "key", SECRET);
    DONE(capture_done) struct capture answer = { 0 };
    buffer_add_text(&answer.bytes, row->answer);
    AUTO_JSON struct json *output = NULL;
    int64_t exit_code = 0;
    struct error err = { 0 };
    resident_read_answer(&(struct plan){ 0 }, &answer, false, &secrets, &output, &exit_code, &err);

    AUTO_FREE char *told = output ? json_print(output, JSON_COMPACT) : string_copy(err.message);
    ck_assert_str_eq(error_name(err.code), error_name(row->code));
    assert_contains(told, row->told);
    ck_assert_ptr_null(strstr(told, "sk-live"));
    ck_assert_int_eq(exit_code, row->exit_code);
}
