#include "shared/unit/batching.h"

#include "shared/unit/unit.h"
#include "tests/support/test.h"

static int read_unit(const char *extras, const char *key, const char *mode, struct unit **ret_unit,
                     struct error *err)
{
    AUTO_JSON struct json *manifest = test_json(
        "{`unit_id`:`u`,`onboarding_mode`:`wrapped_command`,`artifact_source`:{`ref`:`cat`},"
        "`run_config`:{`command`:[`cat`]},`input_mode`:`json_stdin`,`output_mode`:`json_stdout`,"
        "`input_contract_ref`:`contract://freeform`,`output_contract_ref`:`contract://freeform`}");
    if (key)
        json_put_string(manifest, key, mode);
    json_put(json_put(manifest, "metadata", json_new_object()), "runfleet", test_json(extras));
    AUTO_PROBLEMS struct problems problems = { 0 };
    *ret_unit = unit_new(manifest, "", &problems);
    return problems_to_error(&problems, ERR_MALFORMED, err);
}

static const struct {
    const char *extras;
    struct batching batching;
} settings[] = {
    { "{}", { 0, 0 } },
    { "{`batch`:{}}", { 500, 200 } },
    { "{`batch`:{`max`:1,`wait_ms`:0},`resident`:{}}", { 1, 0 } },
    { "{`batch`:{`max`:10000,`wait_ms`:60000}}", { BATCH_SIZE_MAX, BATCH_WAIT_MS_MAX } },
};

TEST_ROWS(a_unit_states_the_size_of_its_batches_and_their_wait, settings)
{
    AUTO(unit_free) struct unit *unit = NULL;
    struct error err;
    ASSERT_OK(read_unit(row->extras, NULL, NULL, &unit, &err));
    ck_assert_uint_eq(unit->batching.max, row->batching.max);
    ck_assert_int_eq(unit->batching.wait_ms, row->batching.wait_ms);
}

static const struct {
    const char *extras, *complaint, *key, *mode;
} mistakes[] = {
    { "{`batch`:null}", .complaint = "write `batch: {}`" },
    { "{`batch`:500}", .complaint = "/batch: must be an object" },
    { "{`batch`:{`max`:0}}", .complaint = "above 0" },
    { "{`batch`:{`max`:10001}}", .complaint = "10000 at most" },
    { "{`batch`:{`wait_ms`:-1}}", .complaint = "from 0 to 60000" },
    { "{`batch`:{`wait_ms`:60001}}", .complaint = "from 0 to 60000" },
    { "{`batch`:{`size`:5}}", .complaint = "unknown key" },
    { "{`batch`:{},`protocol`:`agent`}", .complaint = "one turn at a time" },
    { "{`batch`:{}}", "must be json_stdin", "input_mode", "cli_args" },
    { "{`batch`:{}}", "text_stdout cannot carry", "output_mode", "text_stdout" },
};

TEST_ROWS(a_batch_that_cannot_work_is_refused_with_its_cause, mistakes)
{
    AUTO(unit_free) struct unit *unit = NULL;
    struct error err;
    ck_assert_int_lt(read_unit(row->extras, row->key, row->mode, &unit, &err), 0);
    ck_assert_msg(strstr(err.message, row->complaint), "%s", err.message);
}
