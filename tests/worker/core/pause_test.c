#include <stdlib.h>

#include "tests/support/test.h"
#include "tests/worker/core/fake_ports.h"
#include "worker/core/run.h"

static void set_paused(const char *topic, bool is_paused)
{
    AUTO_JSON struct json *record = pause_record_new(topic, is_paused, "ann", "drill", 0);
    AUTO_FREE char *text = json_print(record, JSON_COMPACT);
    engine_heed_pause(&fake.engine,
                      &(struct kafka_record){ .key = slice_of(topic), .value = slice_of(text) });
}

TEST(a_running_run_finishes_and_the_next_waits_without_a_slot)
{
    fake_start(1);
    fake_send("a", "plain", "", 100, "");
    fake_send("b", "plain", "", 100, "");
    fake_run_for(50);
    set_paused(fake.partition->topic, true);
    fake_run_for(5000);
    ck_assert_str_eq(FAKE_EFFECTS, "a:execute a:finished a:succeeded ");
    ck_assert_uint_eq(fake.partition->ledger.waiting[WAIT_PAUSE], 1);
    ck_assert_uint_eq(scheduler_count_free_slots(&fake.engine), 1);

    set_paused(fake.partition->topic, false);
    fake_run_for(1000);
    ck_assert_int_eq(partition_commit_offset(fake.partition), 2);
    fake_stop();
}

TEST(a_run_that_is_paused_after_its_claim_gives_the_claim_back)
{
    fake_start(1);
    fake.ack_ms = 100;
    fake_send("a", "charge", "", 10, "");
    fake_run_for(50);
    set_paused(fake.partition->topic, true);
    fake_run_for(5000);
    ck_assert_str_eq(FAKE_EFFECTS, "a:claim a:started a:released a:release ");
    ck_assert_uint_eq(fake.partition->ledger.waiting[WAIT_PAUSE], 1);
    fake_stop();
}

/* An operator may have paused the topic in order to deploy the unit. */
TEST(a_paused_request_is_not_rejected_for_a_missing_unit)
{
    fake_start(1);
    set_paused(fake.partition->topic, true);
    fake_send("a", "unknown", "", 10, "");
    fake_run_for(5000);
    ck_assert_str_eq(FAKE_EFFECTS, "");
    fake_stop();
}

TEST(a_dry_run_is_answered_only_after_the_pause)
{
    fake_start(1);
    set_paused(fake.partition->topic, true);
    fake_send("a", "plain", "", 10, "\"dry_run\":true");
    fake_run_for(5000);
    ck_assert_str_eq(FAKE_EFFECTS, "");
    set_paused(fake.partition->topic, false);
    fake_run_for(1000);
    ck_assert_int_ge(fake_find("a:rejected"), 0);
    fake_stop();
}

TEST(the_pause_of_another_topic_changes_nothing)
{
    fake_start(1);
    set_paused("other", true);
    fake_send("a", "plain", "", 10, "");
    fake_run_for(1000);
    ck_assert_str_eq(FAKE_EFFECTS, "a:execute a:finished a:succeeded ");
    fake_stop();
}
