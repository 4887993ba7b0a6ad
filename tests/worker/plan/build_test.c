#include "worker/plan/build.h"

#include <string.h>

#include "tests/support/test.h"

TEST_VECTORS(the_cache_key_is_zeroths, "cache_key")
{
    AUTO_JSON struct json *parts = NULL;
    struct error err;
    ASSERT_OK(json_parse(slice_of(json_get_string(vector, "parts")), &parts, &err));
    struct cache_key key = cache_key_of(parts);
    ck_assert_str_eq(key.text, json_string(json_at(vector, "/expect/key")));
}

#define MANIFEST                                                                                   \
    "{`unit_id`: `u`, `onboarding_mode`: `project`, `artifact_source`: {`ref`: `.`},"              \
    " `project_archive_ref`: `.`, `build_config`: {`command`: [`make`]},"                          \
    " `run_config`: {`command`: [`./u`]}, `input_mode`: `json_stdin`,"                             \
    " `output_mode`: `json_stdout`, `input_contract_ref`: `contract://freeform`,"                  \
    " `output_contract_ref`: `contract://freeform`}"

/* How a build differs from the plain one. NULL stands for no difference. */
struct change {
    const char *manifest, *policy, *files, *tenant, *toolchain, *architecture, *python;
    const char *variable; /* The worker's one. */
    bool keeps_key;
};

static const char *given_or(const char *given, const char *plain)
{
    return given ? given : plain;
}

static struct cache_key key_with(const struct change *change)
{
    AUTO_JSON struct json *document = test_json(MANIFEST);
    AUTO_JSON struct json *fields = test_json(given_or(change->manifest, "{}"));
    JSON_FOR_EACH(field, fields)
        json_put(document, json_key(field), json_copy(field));
    AUTO_PROBLEMS struct problems problems = { 0 };
    AUTO(unit_free) struct unit *unit = unit_new(document, "", &problems);
    ck_assert_ptr_nonnull(unit);
    unit->files = digest_of(slice_of(given_or(change->files, "files")));

    AUTO_JSON struct json *granted = test_json(given_or(change->policy, "{}"));
    AUTO_STRINGS struct strings variables = { 0 };
    strings_add(&variables, given_or(change->variable, "CFLAGS=-O2"));
    const struct policy policy = { .document = granted, .tenant = given_or(change->tenant, "a") };
    const struct build_spec order = { unit, &policy, given_or(change->python, "/usr/bin/python3"),
                                      &variables, .budget_mb = 4096 };
    return build_cache_key(&order, given_or(change->toolchain, "image-1"),
                           given_or(change->architecture, "x86_64"));
}

static const struct change changes[] = {
    { .files = "other files" },
    { .tenant = "b" },
    { .toolchain = "image-2" },
    { .architecture = "aarch64" },
    { .python = "/opt/python/bin/python3" },
    { .policy = "{`build_network`: [`u`]}" },
    { .policy = "{`environment`: [`CFLAGS`]}" },
    { .manifest = "{`unit_id`: `v`}" },
    { .manifest = "{`version`: 2}" },
    { .manifest = "{`build_config`: {`command`: [`make`, `all`]}}" },
    { .manifest = "{`dependencies`: [{`name`: `attrs`}]}" },
    { .manifest = "{`resource_limits`: {`memory_mb`: 64}}" },
    { .manifest = "{`cache_identity_fields`: {`libssl`: `3`}}" },
    { .manifest = "{`environment_variables`: [{`name`: `A`, `value`: `1`}]}" },
    { .manifest = "{`run_config`: {`command`: [`./u`], `working_directory`: `app`}}" },
    { .manifest = "{`environment_variables`: [{`name`: `A`, `secret_ref`: `a`}]}",
      .keeps_key = true },
    { .manifest = "{`run_config`: {`command`: [`./u`, `--fast`]}}", .keeps_key = true },
    { .variable = "CFLAGS=-O0", .keeps_key = true },
    { .policy = "{`build_network`: [`v`], `network`: [`u`]}", .keeps_key = true },
};

TEST_ROWS(the_key_changes_with_what_a_build_can_see_and_with_nothing_else, changes)
{
    struct cache_key plain = key_with(&(struct change){ 0 });
    struct cache_key changed = key_with(row);
    ck_assert_int_eq(strcmp(plain.text, changed.text) == 0, row->keeps_key);
}

TEST(the_key_changes_with_the_value_of_a_granted_variable)
{
    const char *policy = "{`environment`: [`CFLAGS`]}";
    struct cache_key plain = key_with(&(struct change){ .policy = policy });
    struct cache_key other =
        key_with(&(struct change){ .policy = policy, .variable = "CFLAGS=-O0" });
    ck_assert_str_ne(plain.text, other.text);
}
