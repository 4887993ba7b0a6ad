#include "worker/plan/capture.h"

#include "shared/base/text.h"
#include "tests/support/test.h"

#define MANIFEST                                                                                   \
    "{`unit_id`: `u`, `onboarding_mode`: `wrapped_command`, `artifact_source`: {`ref`: `cat`}, "   \
    "`run_config`: {`command`: [`cat`]}, `input_mode`: `json_stdin`, "                             \
    "`input_contract_ref`: `contract://freeform`, `output_contract_ref`: `contract://freeform`, "  \
    "`output_mode`: `%s`, `audit_settings`: {`capture_inputs`: false, `capture_outputs`: %s}}"
#define ALL "{`incomplete`: [], `output`: {`a`: 1}, `stdout`: `printed`, `stderr`: `logged`}"
#define LOGS "{`incomplete`: [], `stdout`: `printed`, `stderr`: `logged`}"
#define STDERR "{`incomplete`: [], `stderr`: `logged`}"

static const struct {
    const char *mode, *captures_outputs, *content;
    bool is_of_other_version;
} cases[] = {
    { "json_stdout", "true", .content = ALL },
    { "json_stdout", "false", .content = STDERR },
    { "tagged_stdout_json", "false", .content = STDERR },
    { "text_stdout", "false", .content = STDERR },
    { "output_file_json", "false", .content = LOGS },
    { "exit_code_only", "false", .content = LOGS },
    { "json_stdout", "true", "{`incomplete`: [`output`, `stdout`, `stderr`]}", true },
};

TEST_ROWS(an_output_that_is_not_captured_is_not_kept_as_stdout_either, cases)
{
    AUTO_FREE char *text = string_format(MANIFEST, row->mode, row->captures_outputs);
    AUTO_JSON struct json *manifest = test_json(text);
    AUTO_PROBLEMS struct problems problems = { 0 };
    AUTO(unit_free) struct unit *unit = unit_new(manifest, "", &problems);
    ck_assert_ptr_nonnull(unit);
    AUTO_JSON struct json *result =
        test_json("{`output`: {`a`: 1}, `stdout`: `printed`, `stderr`: `logged`}");
    struct json *named = json_add(result, "unit", unit_describe(unit));
    if (row->is_of_other_version)
        json_put_string(named, "digest", digest_of(slice_of("another manifest")).text);

    AUTO_JSON struct json *content = capture_content(&(struct request){ .kind = KIND_UNIT }, unit,
                                                     &(struct secrets){ 0 }, result);
    assert_json(content, row->content);
}
