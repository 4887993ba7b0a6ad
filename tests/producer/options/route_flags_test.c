#include "producer/options/route_flags.h"

#include "tests/support/test.h"

#define TOPICS                                                                                     \
    "{runfleet.requests: {tenant: own}, agents: {tenant: lab, results_topic: done},"               \
    " done: {unit: mail, start: latest}}"

/* A command's settings. `shared_tenant` is what a variable or the --config file says. */
struct call {
    const char *topics, *topic, *tenant, *results_topic, *shared_tenant;
    enum route_use use;
};

static void set(struct settings *settings, enum setting_id id, const char *value)
{
    struct error err;
    if (value)
        ASSERT_OK(settings_add(settings, id, value, "the test", &err));
}

static int find(const struct call *call, struct settings *settings, struct route *route,
                struct error *err)
{
    set(settings, SETTING_TOPICS, call->topics);
    set(settings, SETTING_TOPIC, call->topic);
    set(settings, SETTING_TENANT, call->tenant);
    set(settings, SETTING_RESULTS_TOPIC, call->results_topic);
    ck_assert_int_eq(settings_complete(settings, err), 0);
    set(settings, SETTING_TENANT, call->shared_tenant);
    return route_find(settings, call->use, route, err);
}

static const struct {
    struct call call;
    const char *tenant, *only_tenant, *results_topic;
} routes[] = {
    { { .use = ROUTE_TO_SEND }, "default", NULL, "runfleet.results" },
    { { NULL, "agents", "x", .results_topic = "y" }, "x", "x", "y" },
    { { TOPICS, "unnamed", "x", .results_topic = "y" }, "x", "x", "y" },
    { { TOPICS, .use = ROUTE_TO_SEND }, "own", NULL, "runfleet.results" },
    { { "{agents: {}}", .tenant = "x" }, "x", "x", "runfleet.results" },
    { { TOPICS, .topic = "agents" }, "lab", "lab", "done" },
    { { TOPICS, "agents", "lab", .results_topic = "done" }, "lab", "lab", "done" },
    { { TOPICS, "agents", .shared_tenant = "x" }, "lab", "lab", "done" },
    { { TOPICS, .use = ROUTE_TO_LOOK }, "own", NULL, "runfleet.results" },
    { { TOPICS, NULL, "lab", "done", .use = ROUTE_TO_LOOK }, "lab", "lab", "done" },
};

TEST_ROWS(the_policy_of_a_topic_fills_in_what_the_flags_leave_open, routes)
{
    DONE(settings_done) struct settings settings = { 0 };
    AUTO_ROUTE struct route route = { 0 };
    struct error err;
    ASSERT_OK(find(&row->call, &settings, &route, &err));
    ck_assert_str_eq(route.tenant, row->tenant);
    ck_assert_pstr_eq(route.only_tenant, row->only_tenant);
    ck_assert_str_eq(route.results_topic, row->results_topic);
}

static const struct {
    struct call call;
    const char *message;
} faults[] = {
    { { TOPICS, "agents", .tenant = "x" }, "--tenant x contradicts the policy of agents" },
    { { TOPICS, "agents", "x", .use = ROUTE_TO_LOOK }, "which says lab" },
    { { TOPICS, "agents", .results_topic = "y" }, "--results-topic y contradicts" },
    { { TOPICS, .tenant = "x" }, "the policy of runfleet.requests" },
    { { "{agents: {tennant: x}}", .topic = "agents" }, "tennant" },
};

TEST_ROWS(a_flag_may_not_contradict_the_policy, faults)
{
    DONE(settings_done) struct settings settings = { 0 };
    AUTO_ROUTE struct route route = { 0 };
    struct error err;
    ASSERT_FAILS(find(&row->call, &settings, &route, &err), ERR_USAGE, row->message);
}
