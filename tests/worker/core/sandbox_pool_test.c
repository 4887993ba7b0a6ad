#include "worker/core/sandbox_pool.h"

#include <string.h>

#include "tests/support/test.h"
#include "tests/worker/core/fake_ports.h"

#define POOL (&fake.engine.kept_sandboxes)
#define ANSWERED(id) id ":execute " id ":finished " id ":succeeded "

/* Gives the effects of one request, which has a second to itself. */
static const char *effects_of(const char *run_id, const char *unit, const char *members)
{
    buffer_truncate(&fake.effects, 0);
    fake_send(run_id, unit, "", 1, members);
    fake_run_for(1000);
    return FAKE_EFFECTS;
}

static void assert_pool_is_empty(void)
{
    ck_assert_uint_eq(sandbox_pool_count(POOL), 0);
    ck_assert_int_eq(POOL->charged_mb | POOL->closing_mb | POOL->waiting_mb, 0);
    ck_assert_uint_eq(fake.engine.resident_groups.count + fake.trees_held, 0);
}

TEST(a_sandbox_serves_its_runs_and_the_next_run_gets_a_new_one)
{
    fake_start(2);
    ck_assert_str_eq(effects_of("a", "model", ""), "1:load " ANSWERED("a"));
    for (int i = 0; i < 3; i++)
        ck_assert_str_eq(effects_of("b", "model", ""), ANSWERED("b"));
    ck_assert_int_eq(POOL->charged_mb, 100);
    ck_assert_uint_eq(fake.trees_held, 1);
    assert_contains(effects_of("c", "model", ""), "1:end ");
    assert_pool_is_empty();
    ck_assert_str_eq(effects_of("d", "model", ""), "2:load " ANSWERED("d"));
    fake_stop();
    ck_assert_uint_eq(fake.trees_held, 0);
}

TEST(an_idle_sandbox_ends_in_its_time_and_then_the_pool_sets_no_timer)
{
    fake_start(1);
    effects_of("a", "model", "");
    fake_run_for(58000);
    ck_assert_int_eq(fake_find("1:end"), -1);
    fake_run_for(2500);
    assert_pool_is_empty();
    ck_assert(!task_is_waiting(&POOL->review));
    fake_stop();
}

static const char *const differences[] = {
    "\"limits\":{\"memory_mb\":99}",    "\"limits\":{\"timeout_seconds\":9}",
    "\"limits\":{\"cpu_cores\":0.5}",   "\"limits\":{\"disk_mb\":9}",
    "\"limits\":{\"max_processes\":9}",
};

TEST_ROWS(other_limits_get_another_sandbox_and_both_stay, differences)
{
    fake_start(1);
    effects_of("a", "model", "");
    ck_assert_str_eq(effects_of("b", "model", *row), "2:load " ANSWERED("b"));
    ck_assert_str_eq(effects_of("c", "model", "\"input\":{\"x\":1}"), ANSWERED("c"));
    fake_stop();
}

TEST(a_changed_secret_ends_the_sandbox_that_has_the_old_value)
{
    const char *members = "\"secrets\":{\"KEY\":\"key\"}";
    fake_start(1);
    fake_reload(SETTING_ALLOW_SECRET, "model=key");
    fake.secret = "the first value";
    effects_of("a", "model", members);
    ck_assert_str_eq(effects_of("b", "model", members), ANSWERED("b"));
    fake.secret = "the second value";
    ck_assert_str_eq(effects_of("c", "model", members), "2:load 1:end " ANSWERED("c"));
    fake_stop();
}

TEST(a_reload_ends_a_sandbox_only_if_its_policy_changes_and_only_after_its_run)
{
    fake_start(1);
    effects_of("a", "model", "");
    fake_reload(SETTING_TENANT, "acme");
    ck_assert_str_eq(effects_of("b", "model", ""), ANSWERED("b"));
    fake_send("slow", "model", "", 5000, "");
    fake_run_for(1000);
    fake_reload(SETTING_CEILING, "disk_mb=9");
    fake_run_for(5000);
    ck_assert_int_gt(fake_find("1:end"), fake_find("slow:finished"));
    assert_contains(FAKE_EFFECTS, "slow:succeeded");
    assert_pool_is_empty();
    fake_stop();
}

TEST(the_least_recently_used_gives_way_before_the_run_that_needs_its_memory_starts)
{
    fake_start(2);
    fake.engine.scheduler.memory.total_mb = 250;
    effects_of("a", "model", "");
    effects_of("b", "ledger", "");
    effects_of("c", "model", "");
    ck_assert_str_eq(effects_of("d", "plain", "\"limits\":{\"memory_mb\":50}"), ANSWERED("d"));
    ck_assert_str_eq(effects_of("e", "plain", "\"limits\":{\"memory_mb\":51}"),
                     "2:end " ANSWERED("e"));
    ck_assert_int_eq(POOL->evicted, 1);
    fake_stop();
}

TEST(a_resident_that_has_the_whole_budget_does_not_give_way_to_its_own_runs)
{
    fake_start(4);
    fake.engine.scheduler.memory.total_mb = 100;
    for (int i = 0; i < 4; i++)
        fake_send("a", "model", "", 50, "");
    fake_run_for(1000);
    ck_assert_int_eq(partition_commit_offset(fake.partition), 4);
    ck_assert_int_eq(POOL->opened, 1);
    fake_stop();
}

TEST(their_number_is_bounded)
{
    fake_start(1);
    fake.load_ms = 1;
    for (int i = 1; i <= SPARE_SANDBOXES_MAX + 3; i++) {
        AUTO_FREE char *members = string_format("\"limits\":{\"disk_mb\":%d}", i);
        fake_send("a", "model", "", 1, members);
    }
    fake_run_for(5000);
    ck_assert_uint_eq(sandbox_pool_count(POOL), SPARE_SANDBOXES_MAX + 1);
    ck_assert_int_eq(POOL->evicted, 2);
    fake_stop();
}

TEST(a_drain_ends_them_all)
{
    fake_start(2);
    effects_of("a", "model", "");
    fake_send("slow", "ledger", "", 2000, "");
    fake_run_for(1000);
    sandbox_pool_drain(&fake.engine);
    fake_run_for(2000);
    ck_assert_int_ge(fake_find("slow:succeeded"), 0);
    assert_pool_is_empty();
    fake_stop();
}

TEST(a_guarded_run_claims_only_once_its_resident_has_loaded)
{
    fake_start(1);
    ck_assert_str_eq(effects_of("a", "ledger", ""), "a:peek 1:load a:claim a:started a:start "
                                                    "a:execute a:complete a:finished a:succeeded ");
    fake_stop();
}

TEST(a_request_that_its_receipt_answers_loads_nothing)
{
    fake_start(1);
    fake.answers[fake.answer_count++] = ANSWER_CONFLICT;
    ck_assert_str_eq(effects_of("a", "ledger", ""), "a:peek a:finished a:rejected ");
    fake_stop();
}

TEST(a_failed_load_fails_all_that_waited_for_it_and_claims_nothing)
{
    fake_start(2);
    fake.loads_fail = true;
    fake_send("a", "ledger", "", 1, "");
    fake_send("b", "ledger", "", 1, "");
    fake_run_for(1000);
    ck_assert_str_eq(FAKE_EFFECTS, "a:peek b:peek 1:load 1:end a:peek b:peek a:finished b:finished "
                                   "a:failed b:failed ");
    assert_pool_is_empty();
    fake_stop();
}

TEST(a_second_load_that_fails_fails_no_run)
{
    fake_start(2);
    effects_of("a", "model", "");
    fake.loads_fail = true;
    fake_send("slow", "model", "", 3000, "");
    fake_send("b", "model", "", 1, "");
    fake_run_for(4000);
    ck_assert_int_ge(fake_find("2:end"), 0);
    ck_assert_int_gt(fake_find("b:succeeded"), fake_find("slow:finished"));
    fake_stop();
}

TEST(a_run_takes_whichever_resident_is_free_first)
{
    fake_start(2);
    fake.load_ms = 500;
    effects_of("a", "model", "");
    fake_send("slow", "model", "", 600, "");
    fake_send("b", "model", "", 1, "");
    fake_run_for(700);
    ck_assert_int_gt(fake_find("b:succeeded"), fake_find("2:load"));
    ck_assert_uint_eq(POOL->by_state[SANDBOX_OPENING].count, 1);
    fake_stop();
}

/* The claim takes 1 ms, its record 5, and the start 1. */
static const struct {
    int64_t dies_after_ms;
    const char *effects;
} deaths[] = {
    { 3, "b:claim b:started 1:end 2:load b:start b:execute " },
    { 6, "b:claim b:started b:start 1:end b:released b:release b:peek 2:load b:claim b:started "
         "b:start b:execute " },
};

TEST_ROWS(a_resident_that_dies_between_a_claim_and_its_call_fails_no_run, deaths)
{
    fake_start(1);
    effects_of("a", "ledger", "");
    fake_send("b", "ledger", "", 1, "");
    fake_run_for(row->dies_after_ms);
    fake_kill_resident(1);
    fake_run_for(1000);
    assert_contains(FAKE_EFFECTS, row->effects);
    assert_contains(FAKE_EFFECTS, "b:complete b:finished b:succeeded ");
    fake_stop();
}

TEST(a_claim_is_given_back_during_a_slow_load)
{
    fake_start(1);
    effects_of("a", "ledger", "");
    fake.load_ms = 10000;
    fake_send("b", "ledger", "", 1, "");
    fake_run_for(3);
    fake_kill_resident(1);
    fake_run_for(1100);
    assert_contains(FAKE_EFFECTS, "2:load b:released b:release ");
    fake_run_for(10000);
    assert_contains(FAKE_EFFECTS, "b:release b:claim b:started b:start b:execute ");
    fake_stop();
}
