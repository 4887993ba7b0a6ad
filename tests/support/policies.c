#include "tests/support/policies.h"

#include "tests/support/test.h"

const struct policy *test_bound_policy(const char *members, struct policies *policies)
{
    AUTO_FREE char *text =
        string_format("{`orders`:{`start`:`earliest`,%s}}", members ? members : "`unit`:`u`");
    AUTO_JSON struct json *topics = test_json(text);
    DONE(settings_done) struct settings settings = { 0 };
    strings_add(&settings.values[SETTING_FLEET], "runfleet");
    strings_add(&settings.values[SETTING_TENANT], "default");
    strings_add_owned(&settings.values[SETTING_TOPICS], json_print(topics, JSON_COMPACT));
    struct error err;
    ASSERT_OK(policies_read(&settings, policies, &err));
    return members ? policies_find(policies, "orders") : policies->items;
}
