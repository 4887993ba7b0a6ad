#include "producer/live/verdict.h"

#include "shared/base/log.h"
#include "tests/support/test.h"

static const struct {
    const char *verdict;
    int status;
} ends[] = {
    { "{`status`: `succeeded`, `exit_code`: 0}", 0 },
    { "{`reason`: `nonzero_exit`, `exit_code`: 255}", 255 },
    { "{`reason`: `nonzero_exit`, `exit_code`: 256}", 125 },
    { "{`reason`: `out_of_memory`, `signal`: 9}", 137 },
    { "{`reason`: `timeout`, `signal`: 9}", 124 },
    { "{`reason`: `workspace_too_large`, `exit_code`: 0}", 125 },
    { "{`reason`: `workspace_conflict`, `exit_code`: 3}", 125 },
    { "{`status`: `ambiguous`, `reason`: `worker_lost`}", 125 },
    { "{}", 125 },
};

TEST_ROWS(only_the_commands_own_end_gives_its_exit_code, ends)
{
    AUTO_JSON struct json *verdict = test_json(row->verdict);
    ck_assert_int_eq(verdict_exit_status(verdict), row->status);
}

static void hear(const char *message, void *heard)
{
    buffer_printf(heard, "%s\n", message);
}

TEST(a_success_names_the_files_that_were_not_saved)
{
    AUTO_JSON struct json *result =
        test_json("{`status`: `succeeded`, `workspace`: {`left_out`: [`.env`]}}");
    AUTO_BUFFER struct buffer heard = { 0 };
    log_divert(hear, &heard);
    verdict_report(result);
    log_divert(NULL, NULL);
    ck_assert_str_eq(buffer_text(&heard), ".env was not saved, as it holds a secret\n");
}
