#include "shared/unit/resident.h"

#include "shared/unit/unit.h"
#include "tests/support/test.h"

/* `key`, which may be NULL, is a member of the manifest that gets `mode`. */
static int read_unit(const char *extras, const char *key, const char *mode, struct unit **ret_unit,
                     struct error *err)
{
    AUTO_JSON struct json *manifest = manifest_for_source("u", "print(1)", NULL);
    json_put(json_put(manifest, "metadata", json_new_object()), "runfleet", test_json(extras));
    if (key)
        json_put_string(manifest, key, mode);
    AUTO_PROBLEMS struct problems problems = { 0 };
    *ret_unit = unit_new(manifest, "", &problems);
    return problems_to_error(&problems, ERR_MALFORMED, err);
}

static const struct {
    const char *extras;
    struct residence residence;
} statements[] = {
    { "{}", { 0, 0, 0 } },
    { "{`resident`:{}}", { 10000, 60000, 300000 } },
    { "{`resident`:{`max_runs`:`2`,`idle_seconds`:0.0001,`load_seconds`:3600}}",
      { 2, 1, 3600000 } },
};

TEST_ROWS(what_is_not_stated_has_its_default, statements)
{
    AUTO(unit_free) struct unit *unit = NULL;
    struct error err;
    ASSERT_OK(read_unit(row->extras, NULL, NULL, &unit, &err));
    ck_assert_mem_eq(&unit->residence, &row->residence, sizeof row->residence);
}

static const struct {
    const char *extras, *complaint, *key, *mode;
} mistakes[] = {
    { "{`resident`:true}", .complaint = "/resident: must be an object" },
    { "{`resident`:null}", .complaint = "write `resident: {}`" },
    { "{`resident`:{`max_runs`:0}}", .complaint = "/max_runs: must be a whole number above 0" },
    { "{`resident`:{`idle`:5}}", .complaint = "/idle: unknown key" },
    { "{`resident`:{`idle_seconds`:86401}}", .complaint = "idle_seconds may be 86400 at most" },
    { "{`resident`:{`load_seconds`:1e300}}", .complaint = "load_seconds may be 3600 at most" },
    { "{`resident`:{},`protocol`:`agent`}", .complaint = "remove `resident` or `protocol`" },
    { "{`resident`:{}}", "must be json_stdin, and not cli_args", "input_mode", "cli_args" },
    { "{`resident`:{}}", "must be json_stdout, and not text_stdout", "output_mode", "text_stdout" },
};

TEST_ROWS(what_cannot_be_resident_does_not_load, mistakes)
{
    AUTO(unit_free) struct unit *unit = NULL;
    struct error err;
    ASSERT_FAILS(read_unit(row->extras, row->key, row->mode, &unit, &err), ERR_MALFORMED,
                 row->complaint);
}
