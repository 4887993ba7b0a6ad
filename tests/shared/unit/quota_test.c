#include "shared/unit/quota.h"

#include "shared/base/text.h"
#include "shared/unit/unit.h"
#include "tests/support/test.h"

static int read_unit(const char *extras, struct unit **ret_unit, struct error *err)
{
    AUTO_JSON struct json *manifest = manifest_for_source("u", "print(1)", NULL);
    json_put_boolean(manifest, "side_effect", false);
    json_put(json_put(manifest, "metadata", json_new_object()), "runfleet", test_json(extras));
    AUTO_PROBLEMS struct problems problems = { 0 };
    *ret_unit = unit_new(manifest, "", &problems);
    return problems_to_error(&problems, ERR_MALFORMED, err);
}

TEST(a_unit_may_state_both_kinds)
{
    AUTO(unit_free) struct unit *unit = NULL;
    struct error err;
    ASSERT_OK(read_unit("{`concurrency`:{`limit`:`5`,`key_from`:`/a~1b`},"
                        "`throttle`:{`limit`:20,`seconds`:0.25}}",
                        &unit, &err));
    struct quota quota;
    ck_assert(quota_read(unit->extras, QUOTA_CONCURRENCY, &quota));
    ck_assert_int_eq(quota.limit, 5);
    ck_assert_int_eq(quota.window_ms + quota.startup_ms, 0);
    ck_assert_str_eq(quota_key_from(unit->extras, QUOTA_CONCURRENCY), "/a~1b");

    ck_assert(quota_read(unit->extras, QUOTA_THROTTLE, &quota));
    ck_assert_int_eq(quota.limit, 20);
    ck_assert_int_eq(quota.window_ms, 250);
    ck_assert_int_eq(quota.startup_ms, 2000);
    ck_assert_ptr_null(quota_key_from(unit->extras, QUOTA_THROTTLE));
}

static const struct {
    const char *extras, *complaint;
} mistakes[] = {
    { "{`concurrency`:5}", "/metadata/runfleet/concurrency: must be an object" },
    { "{`concurrency`:{}}", "/concurrency/limit: is required" },
    { "{`concurrency`:{`limit`:0}}", "/concurrency/limit: must be a whole number above 0" },
    { "{`concurrency`:{`limit`:1.5}}", "/concurrency/limit: must be a whole number" },
    { "{`concurrency`:{`limit`:100001}}", "/concurrency/limit: may be 100000 at most" },
    { "{`concurrency`:{`limit`:1,`seconds`:1}}", "/concurrency/seconds: unknown key" },
    { "{`concurrency`:{`limit`:1,`key_from`:`customer`}}", "write /customer" },
    { "{`concurrency`:{`limit`:1,`key_from`:`$.customer`}}", "write /customer" },
    { "{`concurrency`:{`limit`:1,`key_from`:`$.a.b`}}", "write /a/b" },
    { "{`concurrency`:{`limit`:1,`key_from`:`$['a'][0].b~`}}", "write /a/0/b~0" },
    { "{`concurrency`:{`limit`:1,`key_from`:`$`}}", "write /FIELD" },
    { "{`concurrency`:null}", "/metadata/runfleet/concurrency: has no value" },
    { "{`throttle`:null}", "/metadata/runfleet/throttle: has no value" },
    { "{`concurrency`:{`limit`:1,`key_from`:``}}", "write /FIELD" },
    { "{`concurrency`:{`limit`:1,`key_from`:`/a~`}}", "/concurrency/key_from: \"/a~\" is not" },
    { "{`throttle`:{`limit`:1}}", "/throttle/seconds: is required" },
    { "{`throttle`:{`limit`:1,`seconds`:-1}}", "/throttle/seconds: must be a number above 0" },
    { "{`throttle`:{`limit`:1,`seconds`:86401}}", "/throttle/seconds: may be 86400 at most" },
    { "{`throttle`:{`limit`:1,`seconds`:1,`startup_seconds`:1e30}}", "/startup_seconds: may be" },
    { "{`retry`:{`final_exit_codes`:2}}", "/retry/final_exit_codes: must be an array" },
    { "{`retry`:{`final_exit_codes`:[0]}}", "from 1 to 255, not 0" },
    { "{`retry`:{`final_exit_codes`:[1,256]}}", "from 1 to 255, not 256" },
    { "{`retry`:{`final_exit_codes`:[`usage`]}}", "from 1 to 255, not \"usage\"" },
};

TEST_ROWS(a_wrong_limit_is_refused_with_its_place, mistakes)
{
    struct unit *unit = NULL;
    struct error err;
    ASSERT_FAILS(read_unit(row->extras, &unit, &err), ERR_MALFORMED, row->complaint);
}

static const struct {
    const char *one, *other;
    bool is_same;
} keys[] = {
    { "{`k`:`a`,`x`:1}", "{`k`:`a`,`x`:2}", true },
    { "{`k`:`a`}", "{`k`:`b`}", false },
    { "{`k`:17}", "{`k`:17.0}", true },
    { "{`k`:17}", "{`k`:`17`}", true },
    { "{`k`:9007199254740993}", "{`k`:9007199254740992}", false },
    { "{`k`:12345678901234567890123}", "{`k`:`12345678901234567890123`}", true },
    { "{}", "{`k`:null}", true },
    { "{}", "{`k`:`null`}", false },
    { "{`k`:{`a`:1,`b`:2}}", "{`k`:{`b`:2,`a`:1}}", true },
    { "{`k`:[1]}", "{`k`:[2]}", false },
};

TEST_ROWS(equal_values_are_one_key, keys)
{
    AUTO_JSON struct json *one = test_json(row->one);
    AUTO_JSON struct json *other = test_json(row->other);
    ck_assert_int_eq(text_equal(quota_key(one, "/k").text, quota_key(other, "/k").text),
                     row->is_same);
}
