#include "shared/policy/policy.h"

#include "tests/support/test.h"

/* `flag` may be SETTING_END. */
static int read_policies(const char *topics, enum setting_id flag, const char *value,
                         struct policies *policies, struct error *err)
{
    DONE(settings_done) struct settings settings = { 0 };
    if ((topics && settings_add(&settings, SETTING_TOPICS, topics, "--topics", err) < 0) ||
        (flag && settings_add(&settings, flag, value, "the flag", err) < 0) ||
        settings_complete(&settings, err) < 0)
        return -1;
    return policies_read(&settings, policies, err);
}

TEST(a_topic_grants_only_units_and_takes_nothing_from_the_flags)
{
    DONE(policies_done) struct policies policies = { 0 };
    struct error err;
    ASSERT_OK(read_policies("t:", SETTING_ALLOW, "exec", &policies, &err));
    ck_assert_str_eq(policies.items[0].topic, "runfleet.requests");
    ck_assert(policies.items[0].allows[KIND_EXEC] && policies.items[0].allows[KIND_UNIT]);

    const struct policy *policy = policies_find(&policies, "t");
    for (enum request_kind kind = 0; kind < KIND_COUNT; kind++)
        ck_assert_int_eq(policy->allows[kind], kind == KIND_UNIT);
    ck_assert_str_eq(policy->tenant, "default");
    ck_assert_str_eq(policy->results_topic, "runfleet.results");
    ck_assert_double_eq(policy->ceilings.amount[LIMIT_MEMORY_MB], 4096);
    ck_assert(policy_names_unit(policy, "units", "u"));
    ck_assert(!policy_names_unit(policy, "network", "u"));
    ck_assert(!policy_names_unit(policy, "build_network", "u"));
    ck_assert(!policy_grants_secret(policy, "u", "key"));
}

TEST(a_secret_is_granted_by_its_exact_name_to_the_units_that_match)
{
    DONE(policies_done) struct policies policies = { 0 };
    struct error err;
    ASSERT_OK(
        read_policies(NULL, SETTING_ALLOW_SECRET, "pay-*=a.key,pay-*=b,mail=c", &policies, &err));
    const struct policy *policy = &policies.items[0];
    ck_assert(policy_grants_secret(policy, "pay-eu", "a.key"));
    ck_assert(policy_grants_secret(policy, "pay-eu", "b"));
    ck_assert(!policy_grants_secret(policy, "pay-eu", "a_key"));
    ck_assert(!policy_grants_secret(policy, "pay-eu", "c"));
    ck_assert(!policy_grants_secret(policy, "repay-eu", "b"));
}

TEST(the_digest_follows_the_meaning_and_not_the_spelling)
{
    DONE(policies_done) struct policies policies = { 0 };
    struct error err;
    ASSERT_OK(read_policies("a: {}\n"
                            "b: {units: ['*'], tenant: default, ceilings: {memory_mb: '4096'}}\n"
                            "c: {network: [u]}",
                            SETTING_END, NULL, &policies, &err));
    ck_assert_str_eq(policies.items[1].digest.text, policies.items[2].digest.text);
    ck_assert_str_ne(policies.items[1].digest.text, policies.items[3].digest.text);
}

static const struct {
    const char *topics, *own_tenant, *refused;
} tenants[] = {
    { "a: {}", .refused = NULL },
    { "a: {tenant: red}", "red", NULL },
    { "a: {tenant: red, results_topic: x}", .refused = NULL },
    { "a: {tenant: red, results_topic: runfleet.results}", .refused = NULL },
    { "runfleet.requests: {tenant: red}\na: {tenant: red}", .refused = NULL },
    { "a: {tenant: red}", .refused = "the policy of a needs a results_topic" },
    { "a: {}", "red", "its tenant is default" },
    { "a: {tenant: red, results_topic: b}\nb: {tenant: red, unit: u, start: latest}",
      .refused = "the policy of b" },
};

TEST_ROWS(a_topic_of_another_tenant_must_name_its_results_topic, tenants)
{
    DONE(policies_done) struct policies policies = { 0 };
    struct error err;
    ASSERT_OK(read_policies(row->topics, row->own_tenant ? SETTING_TENANT : SETTING_END,
                            row->own_tenant, &policies, &err));
    if (row->refused)
        ASSERT_FAILS(policies_check_tenants(&policies, &err), ERR_USAGE, row->refused);
    else
        ASSERT_OK(policies_check_tenants(&policies, &err));
}

#define BOUND "unit: u, start: latest"

static const struct {
    const char *topics, *complaint;
    enum setting_id flag;
    const char *value;
} mistakes[] = {
    { "[t]", .complaint = "must map the names" },
    { "t: [unit]", .complaint = "the policy of t: must be an object" },
    { "a b: {}", .complaint = "the topic \"a b\"" },
    { "t: {tennant: x}", .complaint = "did you mean \"tenant\"" },
    { "t: {runtimes: [pyhton]}", .complaint = "/runtimes/0" },
    { "t: {throttle: {limit: 5}}", .complaint = "the policy of t: /throttle/seconds: is required" },
    { "t: {concurrency: {limit: 5, key_from: a}}", .complaint = "/concurrency/key_from: \"a\"" },
    { "t: {commands: []}", .complaint = "commands is empty" },
    { "t:\n  commands:\n  # - ls", .complaint = "commands has no value" },
    { "t: {" BOUND ", idempotency_key_from: }", .complaint = "idempotency_key_from has no value" },
    { "t: {mounts: [data]}", .complaint = "must be an absolute path" },
    { "t: {environment: [RUNFLEET_SECRET_A]}", .complaint = "cannot be passed on" },
    { "t: {environment: [PATH]}", .complaint = "cannot be passed on" },
    { "t: {secrets: {u: [../key]}}", .complaint = "cannot name a secret" },
    { "t: {secrets: {u@3: [key]}}", .complaint = "write u, not u@3" },
    { "t: {network: [u@3]}", .complaint = "write u, not u@3" },
    { "t: {unit: u}", .complaint = "needs `start: latest`" },
    { "t: {when: {/a: 1}}", .complaint = "add `unit: ID`" },
    { "t: {" BOUND ", input_from: output}", .complaint = "write /output" },
    { "t: {" BOUND ", when: {/a: [1, [2]]}}", .complaint = "/a must be a string" },
    { "t: {" BOUND ", allow: [exec]}", .complaint = "`allow` must list unit" },
    { "t: {" BOUND ", units: [other]}", .complaint = "`units` must list that" },
    { "t: {" BOUND ", results_topic: t}", .complaint = "feeds itself (t -> t)" },
    { "runfleet.results: {" BOUND "}", .complaint = "feeds itself" },
    { "a: {" BOUND ", results_topic: b}\nb: {" BOUND ", results_topic: c}\n"
      "c: {" BOUND ", results_topic: b}",
      .complaint = "feeds itself (b -> c -> b)" },
    { "runfleet.audit: {" BOUND "}", .complaint = "the fleet's own" },
    { "t: {results_topic: runfleet.dead}", .complaint = "the fleet's own" },
    { "t: {results_topic: runfleet.epoch}", .complaint = "the fleet's own" },
    { "t: {results_topic: runfleet.requests}", .complaint = "takes only requests" },
    { "runfleet.requests: {}", "both --tenant and `topics`", SETTING_TENANT, "x" },
    { NULL, "the flag is empty", SETTING_ALLOW_COMMAND, "" },
    { NULL, "the flag is empty", SETTING_ALLOW_RUNTIME, " , " },
    { NULL, "--allow-secret must be UNIT=REF", SETTING_ALLOW_SECRET, "payments.key" },
    { NULL, "--ceiling must be LIMIT=VALUE", SETTING_CEILING, "2048" },
};

TEST_ROWS(a_policy_that_cannot_be_meant_is_refused, mistakes)
{
    DONE(policies_done) struct policies policies = { 0 };
    struct error err;
    ASSERT_FAILS(read_policies(row->topics, row->flag, row->value, &policies, &err), ERR_USAGE,
                 row->complaint);
}
