#include "tests/support/test.h"
#include "tests/worker/core/fake_ports.h"

static const struct {
    const char *unit;
} units[] = { { "plain" }, { "charge" } };

TEST_ROWS(a_reload_lets_a_running_run_finish_and_refuses_one_that_only_waited, units)
{
    fake_start(1);
    fake_send("a", row->unit, "", 1000, "");
    fake_send("b", row->unit, "", 10, "");
    fake_run_for(500);
    fake_reload(SETTING_ALLOW_RUNTIME, "command");
    ck_assert_uint_eq(fake.generations, 2);
    fake_run_for(2000);
    ck_assert_int_ge(fake_find("a:succeeded"), 0);
    ck_assert_int_ge(fake_find("b:rejected"), 0);
    ck_assert_int_eq(fake_find("b:execute"), -1);
    ck_assert_uint_eq(fake.generations, 1);
    fake_stop();
}

static const struct {
    const char *allowed, *effects;
} after_a_claim[] = {
    { "command", "a:claim a:started a:released a:release a:peek a:finished a:rejected " },
    { "python", "a:claim a:started a:released a:release a:claim a:started a:start a:execute "
                "a:complete a:finished a:succeeded " },
};

TEST_ROWS(a_run_gives_its_claim_back_to_be_judged_again, after_a_claim)
{
    fake_start(1);
    fake.ack_ms = 100;
    fake_send("a", "charge", "", 10, "");
    fake_run_for(50);
    ck_assert_str_eq(FAKE_EFFECTS, "a:claim a:started ");
    fake_reload(SETTING_ALLOW_RUNTIME, row->allowed);
    fake_run_for(2000);
    ck_assert_str_eq(FAKE_EFFECTS, row->effects);
    fake_stop();
}

TEST(a_run_that_waited_for_redis_does_not_use_a_withdrawn_grant)
{
    fake_start(1);
    fake.answers[fake.answer_count++] = ANSWER_UNAVAILABLE;
    fake_send("a", "charge", "", 10, "");
    fake_run_for(100);
    fake_reload(SETTING_ALLOW_RUNTIME, "command");
    fake_run_for(2000);
    ck_assert_str_eq(FAKE_EFFECTS, "a:claim a:peek a:finished a:rejected ");
    fake_stop();
}

TEST(only_the_generations_of_unfinished_runs_are_kept)
{
    fake_start(2);
    fake_send("a", "plain", "", 5000, "");
    for (int i = 0; i < 1000; i++) {
        fake_run_for(1);
        fake_reload(SETTING_ALLOW_RUNTIME, "python");
    }
    ck_assert_uint_eq(fake.generations, 2);
    fake_run_for(5000);
    ck_assert_str_eq(FAKE_EFFECTS, "a:execute a:finished a:succeeded ");
    ck_assert_uint_eq(fake.generations, 1);
    fake_stop();
    ck_assert_uint_eq(fake.generations, 0);
}
