#include "shared/policy/skip_cause.h"

#include <string.h>

#include "tests/support/policies.h"
#include "tests/support/test.h"

#define WHEN(conditions) "`unit`:`u`,`when`:{" conditions "}"

static const struct {
    const char *members, *value, *end;
} skips[] = {
    { WHEN("`/a`:1,`/op`:`c`"), "{`a`:1,`op`:`u`}",
      "`when` wants /op to be \"c\", but the record has \"u\"" },
    { WHEN("`/op`:[`c`,`r`]"), "{}", "one of [\"c\",\"r\"], but the record has nothing there" },
    { WHEN("`/s`:`created`"), "{`s`:`updated`}", "has \"updated\"" },
    { WHEN("`/s`:`order-1`"), "{`s`:`order-2`}", "has \"order-2\"" },
    { WHEN("`/s`:`piad`"), "{`s`:`paid`}", "did you mean \"paid\"?" },
    { WHEN("`/s`:[`new`,`shiped`]"), "{`s`:`shipped`}", "did you mean \"shipped\"?" },
    { WHEN("`/s`:`c`"), "{`s`:`C`}", "did you mean \"C\"?" },
    { WHEN("`/n`:17"), "{`n`:`17`}", "did you mean \"17\"?" },
    { WHEN("`/b`:`true`"), "{`b`:true}", "did you mean true?" },
    { WHEN("`/ordr/0/staus`:1"), "{`order`:[{`status`:1}]}", "did you mean /order/0/status?" },
    { WHEN("`/after/id`:1"), "{`after`:null}", "has nothing there" },
    { WHEN("`/value/op`:1"), "{`op`:1}", "did you mean /op, or `envelope: true`?" },
    { WHEN("`/headers/type`:1"), "{}", "only with `envelope: true`" },
    { "`unit`:`u`", NULL, "tombstone, which runs only with `envelope: true`" },
    { "`unit`:`u`,`for_each`:`/items`", "{`items`:[]}", "`for_each` is empty" },
    { "`routes`:[{`unit`:`a`,`when`:{`/op`:1}},{`unit`:`b`,`when`:{`/op`:2}}]", "{`op`:3}",
      "no route matches|/routes/0 (a) wants /op to be 1, but the record has 3|"
      "/routes/1 (b) wants /op to be 2, but the record has 3" },
};

TEST_ROWS(a_skip_names_its_cause_and_suggests_only_for_a_slip, skips)
{
    DONE(policies_done) struct policies policies = { 0 };
    const struct binding *binding = test_bound_policy(row->members, &policies)->binding;
    AUTO_JSON struct json *value = row->value ? test_json(row->value) : NULL;
    AUTO_FREE char *bytes = value ? json_print(value, JSON_COMPACT) : NULL;
    const struct kafka_record record = { "orders", .value = slice_of(bytes) };
    DONE(bound_record_done) struct bound_record bound;
    struct error err;
    ASSERT_OK(bound_record_open(binding, &record, &bound, &err));
    AUTO_STRINGS struct strings causes = { 0 };
    skip_explain(binding, &bound, &causes);
    AUTO_FREE char *text = strings_join(&causes, "|");
    assert_contains(text, row->end);
    ck_assert_str_eq(text + strlen(text) - strlen(row->end), row->end);
}
