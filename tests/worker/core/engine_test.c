#include <string.h>

#include "tests/support/test.h"
#include "tests/worker/core/fake_ports.h"
#include "worker/core/run.h"

static const struct {
    const char *unit, *members;
    enum receipt_answer answers[4];
    size_t answer_count;
    const char *effects;
} journeys[] = {
    { "plain", "", .effects = "a:execute a:finished a:succeeded " },
    { "charge", "",
      .effects = "a:claim a:started a:start a:execute a:complete a:finished a:succeeded " },
    /* The receipt is asked even about a request that is refused. */
    { "charge", "\"deadline\":\"1970-01-01T00:00:01Z\"",
      .effects = "a:peek a:finished a:rejected " },
    { "unknown", "", .effects = "a:peek a:finished a:dead_letter a:rejected " },
    { "charge", "", { ANSWER_AMBIGUOUS }, 1, "a:claim a:finished a:ambiguous " },
    { "charge", "", { ANSWER_CONFLICT }, 1, "a:claim a:finished a:rejected " },
    { "charge",
      "",
      { ANSWER_BUSY },
      1,
      "a:claim a:peek a:claim a:started a:start a:execute a:complete a:finished a:succeeded " },
    /* A start without an answer may have been stored, so it is repeated under the same claim. */
    { "charge",
      "",
      { ANSWER_YOURS, ANSWER_UNAVAILABLE },
      2,
      "a:claim a:started a:start a:start a:execute a:complete a:finished a:succeeded " },
    { "charge",
      "",
      { ANSWER_YOURS, ANSWER_NOT_YOURS },
      2,
      "a:claim a:started a:start a:released a:release a:claim a:started a:start a:execute "
      "a:complete a:finished a:succeeded " },
    { "charge",
      "",
      { ANSWER_YOURS, ANSWER_YOURS, ANSWER_UNAVAILABLE },
      3,
      "a:claim a:started a:start a:execute a:complete a:complete a:finished a:succeeded " },
};

TEST_ROWS(a_request_has_its_effects_in_order_and_is_then_committed, journeys)
{
    fake_start(1);
    memcpy(fake.answers, row->answers, sizeof fake.answers);
    fake.answer_count = row->answer_count;
    fake_send("a", row->unit, "", 10, row->members);
    fake_run_for(2000);
    ck_assert_str_eq(FAKE_EFFECTS, row->effects);
    ck_assert_int_eq(partition_commit_offset(fake.partition), 1);
    fake_stop();
}

static struct run *first_run(void)
{
    return LIST_FIRST(&fake.engine.runs, struct run, in_engine);
}

TEST(nothing_starts_or_is_committed_while_kafka_has_not_acknowledged)
{
    fake_start(1);
    fake.ack_ms = 1000;
    fake_send("a", "charge", "", 10, "");
    fake_run_for(900);
    ck_assert_str_eq(FAKE_EFFECTS, "a:claim a:started ");
    ck_assert_int_eq(first_run()->wait, WAIT_KAFKA);
    fake_run_for(2000);
    ck_assert_int_ge(fake_find("a:succeeded"), 0);
    ck_assert_int_eq(partition_commit_offset(fake.partition), 0);
    fake_run_for(1000);
    ck_assert_int_eq(partition_commit_offset(fake.partition), 1);
    fake_stop();
}

TEST(a_run_that_waits_for_redis_leaves_its_slot_to_other_keys_only)
{
    fake_start(1);
    fake.answers[fake.answer_count++] = ANSWER_UNAVAILABLE;
    fake_send("a", "charge", "x", 10, "");
    fake_send("b", "plain", "x", 10, "");
    fake_send("c", "plain", "y", 10, "");
    fake_run_for(400);
    ck_assert_str_eq(FAKE_EFFECTS, "a:claim c:execute c:finished c:succeeded ");
    ck_assert_int_eq(first_run()->wait, WAIT_REDIS);
    fake_run_for(1000);
    ck_assert_int_gt(fake_find("b:execute"), fake_find("a:complete"));
    fake_stop();
}

TEST(the_scheduler_knows_the_tenant_and_the_limits_of_a_run_that_waits_for_a_slot)
{
    fake_start(1);
    fake.answers[fake.answer_count++] = ANSWER_UNAVAILABLE;
    fake_send("a", "charge", "", 10, "\"limits\":{\"memory_mb\":64}");
    fake_send("b", "plain", "", 5000, "");
    fake_run_for(1000);
    const struct scheduling *waiting = &first_run()->scheduling;
    ck_assert_int_eq(waiting->place, PLACE_ASKING);
    ck_assert_int_eq(first_run()->wait, WAIT_SLOT);
    ck_assert_ptr_eq(waiting->queue->tenant,
                     map_get(&fake.engine.scheduler.queues.tenants_by_name, slice_of("acme")));
    ck_assert_double_eq(waiting->limits.amount[LIMIT_MEMORY_MB], 64);
    fake_run_for(5000);
    fake_stop();
}

static void send_many(const char *prefix, const char *unit, int count, int duration_ms)
{
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *id = string_format("%s%d", prefix, i);
        fake_send(id, unit, "", duration_ms, "");
    }
}

TEST(long_runs_leave_the_backlog_in_the_window_and_unclaimed)
{
    fake_start(4);
    send_many("a", "charge", 20, 500);
    for (int i = 0; i < 300; i++) {
        fake_run_for(10);
        ck_assert_uint_le(fake.engine.scheduler.runs[PLACE_HOLDING], 4);
        ck_assert_uint_eq(fake.engine.scheduler.runs[PLACE_ASKING], 0);
        ck_assert_uint_eq(fake.engine.scheduler.runs[PLACE_CLAIMING], 0);
    }
    ck_assert_int_eq(partition_commit_offset(fake.partition), 20);
    fake_stop();
}

/* With the claim inside the slot, each run would take 1 + 5 + 1 + 2 ms of it. */
TEST(short_guarded_runs_claim_early_so_that_their_slots_do_not_wait_for_kafka)
{
    fake_start(2);
    send_many("a", "charge", 400, 2);
    fake_run_for(400 / 2 * 4);
    ck_assert_int_eq(partition_commit_offset(fake.partition), 400);
    ck_assert_uint_eq(fake.most_running, 2);
    ck_assert_int_eq(fake_find("released"), -1);
    fake_stop();
}

TEST(an_early_claim_is_given_back_when_long_runs_take_the_slots)
{
    fake_start(8);
    send_many("a", "charge", 32, 2);
    send_many("b", "charge", 8, 60000);
    send_many("c", "charge", 3, 2);
    fake_run_for(100 + EARLY_CLAIM_PATIENCE_MS);
    ck_assert_int_gt(fake_find("c0:release "), fake_find("c0:released"));
    ck_assert_int_gt(fake_find("c0:released"), fake_find("c0:started"));
    ck_assert_int_eq(fake_find("c0:start "), -1);

    buffer_truncate(&fake.effects, 0);
    fake_run_for(5000);
    ck_assert_str_eq(FAKE_EFFECTS, "");
    fake_run_for(60000);
    ck_assert_int_eq(partition_commit_offset(fake.partition), 43);
    fake_stop();
}

TEST(a_handover_kills_unguarded_runs_and_lets_guarded_ones_complete)
{
    fake_start(3);
    fake.answers[fake.answer_count++] = ANSWER_UNAVAILABLE;
    fake_send("waits", "charge", "", 10, "");
    fake_send("plain", "plain", "", 1000, "");
    fake_send("guarded", "charge", "", 1000, "");
    fake_run_for(100);
    buffer_truncate(&fake.effects, 0);
    partition_close(fake.partition);
    engine_reconsider(&fake.engine);
    fake_run_for(2000);
    ck_assert_str_eq(FAKE_EFFECTS, "plain:interrupted guarded:complete guarded:finished ");
    ck_assert_uint_eq(fake.engine.runs.count, 0);
    ck_assert_int_eq(partition_commit_offset(fake.partition), 0);
    fake_stop();
}

TEST(short_unguarded_runs_leave_the_backlog_in_the_window_too)
{
    fake_start(8);
    send_many("a", "plain", 100, 2);
    send_many("b", "plain", 20, 5000);
    fake_run_for(1000);
    ck_assert_uint_eq(fake.engine.runs.count, 8);
    fake_run_for(20000);
    fake_stop();
}

TEST(early_claims_that_wait_for_kafka_keep_no_slot_from_other_runs)
{
    fake_start(2);
    send_many("a", "plain", 20, 2);
    send_many("b", "charge", 10, 2);
    send_many("c", "plain", 2, 2);
    fake.ack_ms = 5000;
    fake_run_for(100);
    ck_assert_uint_eq(fake.engine.scheduler.runs[PLACE_CLAIMING], 10);
    ck_assert_int_ge(fake_find("c1:execute"), 0);
    fake_run_for(30000);
    fake_stop();
}

static void watch_tickets(int64_t offset_of_suspect, int64_t deaths)
{
    LIST_FOR_EACH(ticket, &fake.partition->tickets, struct ticket, in_partition) {
        ticket->past.is_watched = true;
        ticket->past.deaths = ticket->record->offset == offset_of_suspect ? deaths : 0;
    }
}

TEST(a_suspect_on_its_last_chance_runs_after_the_earlier_runs_and_before_the_later_ones)
{
    fake_start(8);
    send_many("a", "plain", 2, 10);
    fake_send("suspect", "plain", "", 100, "");
    fake_send("later", "plain", "", 10, "");
    watch_tickets(2, DEATHS_TO_ISOLATE);
    fake_run_for(1000);
    ck_assert_int_gt(fake_find("2:deaths=3"), fake_find("a1:finished"));
    ck_assert_int_gt(fake_find("suspect:execute"), fake_find("2:deaths=3"));
    ck_assert_int_gt(fake_find("3:deaths=1"), fake_find("suspect:finished"));
    ck_assert_int_eq(partition_commit_offset(fake.partition), 4);
    fake_stop();
}

TEST(no_death_is_counted_against_a_suspect_while_it_waits_for_a_slot)
{
    fake_start(1);
    fake.answers[fake.answer_count++] = ANSWER_UNAVAILABLE;
    fake_send("suspect", "charge", "", 10, "");
    watch_tickets(0, DEATHS_TO_SUSPECT);
    fake_run_for(100);
    fake_send("long", "plain", "", 60000, "");
    fake_run_for(100);
    ck_assert_int_gt(fake_find("0:deaths=1"), fake_find("0:deaths=2"));
    buffer_truncate(&fake.effects, 0);
    fake_run_for(30000);
    ck_assert_str_eq(FAKE_EFFECTS, "suspect:peek ");
    fake_run_for(60000);
    ck_assert_int_gt(fake_find("0:deaths=2"), fake_find("long:finished"));
    ck_assert_int_gt(fake_find("suspect:execute"), fake_find("0:deaths=2"));
    fake_stop();
}
