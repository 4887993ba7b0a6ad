#include "worker/plan/keep_alive.h"

#include <string.h>

#include "shared/base/text.h"
#include "tests/support/test.h"
#include "worker/plan/files.h"
#include "worker/plan/run_limits.h"
#include "worker/plan/verdict.h"

#define EXEC "\"exec\": {\"shell\": \"true\"}"
#define SHELL "\"tool\": {\"name\": \"shell\", \"arguments\": {\"command\": \"true\"}}"
#define CODE                                                                                       \
    "\"code\": {\"text\": \"```sh\\ntrue\\n```\\n```sh\\ntrue\\n```\", \"stop_on_failure\": true}"
#define READ "\"tool\": {\"name\": \"read_file\", \"arguments\": {\"filename\": \"f\"}}"
#define LIMITS(text) ", \"limits\": {" text "}"
#define NETWORK LIMITS("\"network_access\": true")
#define SECRET ", \"secrets\": {\"KEY\": \"key\"}"
#define MOUNT(more) ", \"mounts\": [{\"source\": \"/srv\", \"target\": \"/data\"" more "}]"
#define GRANTS                                                                                     \
    "{\"network\": [\"exec\", \"code\"], \"secrets\": {\"exec\": [\"key\"], \"code\": [\"key\"]}}"

struct compiled {
    struct policy policy;
    struct request request;
    struct limits limits;
    struct secrets secrets;
    struct staged_files staged;
    struct strings variables;
    struct plan_spec spec;
    struct plan plan;
};

static void compiled_done(struct compiled *self)
{
    json_free(self->policy.document);
    request_done(&self->request);
    secrets_done(&self->secrets);
    plan_done(&self->plan);
}

/* `holder` is NULL for the run that opens the sandbox. */
static void compile(struct compiled *self, const char *members, const struct plan *holder)
{
    struct error err;
    AUTO_FREE char *text = string_format("{%s, \"workspace\": \"w\"}", members);
    ck_assert_msg(request_decode(slice_of(text), &self->request, &err) == 0, "%s", err.message);
    ck_assert_int_eq(json_parse(slice_of(GRANTS), &self->policy.document, &err), 0);
    self->policy.tenant = "tenant";
    self->limits = run_limits(&self->request, NULL, &self->policy, 4096);
    if (holder)
        keep_alive_adopt_limits(&self->request, NULL, &holder->limits, &self->limits);
    if (strstr(members, "secrets"))
        secrets_add(&self->secrets, "key", "a long value");
    self->staged = STAGED_FILES_NONE;
    self->staged.workspace_tree = (char *)"";
    self->spec = (struct plan_spec){
        &self->request,
        .policy = &self->policy,
        .limits = &self->limits,
        .tree = "",
        .staged_files = &self->staged,
        .python = "python3",
        .keeping = holder ? KEEPING_JOINS : KEEPING_OPENS,
        .variables = &self->variables,
        .secrets = &self->secrets,
        .run_id = "run",
        .operation_key = "key",
    };
    ck_assert_msg(plan_compile(&self->spec, &self->plan, &err) == 0, "%s", err.message);
    request_shed(&self->request);
}

static const struct {
    const char *first, *second;
    const char *complaint; /* NULL if the second fits. */
} pairs[] = {
    { EXEC LIMITS("\"memory_mb\": 99"), SHELL, NULL },
    { EXEC LIMITS("\"memory_mb\": 99"), EXEC LIMITS("\"memory_mb\": 99"), NULL },
    { EXEC, EXEC LIMITS("\"timeout_seconds\": 1"), NULL },
    { EXEC, EXEC LIMITS("\"memory_mb\": 99"), "memory_mb 512, not 99" },
    { EXEC, EXEC LIMITS("\"cpu_cores\": 2"), "cpu_cores 1, not 2" },
    { EXEC, READ LIMITS("\"memory_mb\": 99"), NULL },
    { EXEC, EXEC NETWORK, "no network" },
    { EXEC NETWORK, CODE, NULL },
    { EXEC NETWORK, EXEC LIMITS("\"network_access\": false"), "a network" },
    { EXEC NETWORK, SHELL, "a network" },
    { EXEC NETWORK, READ, NULL },
    { EXEC SECRET, CODE, NULL },
    { EXEC SECRET, SHELL, "not granted to `tool`" },
    { EXEC SECRET, READ, NULL },
    { SHELL, EXEC SECRET, "has run `tool` requests" },
    { READ, EXEC SECRET, NULL },
    { EXEC MOUNT(""), EXEC, NULL },
    { EXEC MOUNT(""), EXEC MOUNT(""), NULL },
    { EXEC MOUNT(", \"writable\": true"), EXEC MOUNT(""), "/data" },
    { EXEC, EXEC MOUNT(""), "/data" },
};

TEST_ROWS(a_run_joins_only_a_sandbox_that_has_what_it_asks_for_and_no_more_than_it_may, pairs)
{
    DONE(compiled_done) struct compiled first = { 0 };
    DONE(compiled_done) struct compiled second = { 0 };
    DONE(history_done) struct sandbox_history history = { 0 };
    compile(&first, row->first, NULL);
    history_add(&history, &first.spec, &first.plan);
    DONE(plan_done) struct plan holder = keep_alive_plan_holder(&first.plan);
    compile(&second, row->second, &holder);

    struct error err = { 0 };
    int status = keep_alive_check_fit(&history, &holder, &second.spec, &second.plan, &err);
    ck_assert_msg((status < 0) == (row->complaint != NULL), "%s", err.message);
    if (status < 0) {
        ck_assert_int_eq(err.code, ERR_SANDBOX_MISMATCH);
        ck_assert_msg(strstr(err.message, row->complaint), "%s", err.message);
    }
}

TEST(a_snapshot_that_fails_leaves_the_verdict_of_the_commands_alone)
{
    DONE(compiled_done) struct compiled run = { 0 };
    compile(&run, CODE, NULL);
    size_t step_count = run.plan.step_count;
    struct plan snapshot = keep_alive_split_snapshot(&run.plan);
    ck_assert_uint_eq(run.plan.step_count, step_count - 1);

    DONE(outcome_done) struct outcome outcome = { 0 };
    outcome_init(&outcome, &run.plan);
    outcome.step_count = run.plan.main_step + 1;
    outcome.steps[run.plan.main_step].exit.code = 1;
    struct outcome taken = { .end.error = { ERR_SYSTEM, "it died" } };
    keep_alive_merge_snapshot(&run.plan, &outcome, &snapshot, &taken);

    struct error err;
    ck_assert_uint_eq(outcome.step_count, step_count);
    ck_assert(outcome.steps[run.plan.main_step + 1].was_skipped);
    ck_assert_int_eq(verdict_progress(&run.plan, &outcome), PROGRESS_ENDED);
    ck_assert_int_lt(
        verdict_of_helper(&run.plan, &outcome, STEP_SNAPSHOT, ERR_WORKSPACE_NOT_SAVED, &err), 0);
    ck_assert_str_eq(err.message, "it died");
}

TEST(a_sandbox_remembers_each_value_of_a_secret_once)
{
    DONE(secrets_done) struct secrets all = { 0 };
    const char *const values[] = { "the old value", "the new value", "the new value" };
    for (size_t i = 0; i < ARRAY_LENGTH(values); i++) {
        DONE(secrets_done) struct secrets own = { 0 };
        secrets_add(&own, "key", values[i]);
        secrets_add_all(&all, &own);
    }
    ck_assert_uint_eq(all.count, 2);
    ck_assert(secrets_are_in(&all, slice_of(values[0])));
    ck_assert(secrets_are_in(&all, slice_of(values[1])));
}
