#include <string.h>

#include "shared/base/text.h"
#include "shared/record/deferred.h"
#include "tests/support/test.h"
#include "tests/worker/core/fake_ports.h"
#include "worker/core/choice.h"
#include "worker/core/line.h"
#include "worker/core/run.h"

#define SAMPLE_MS 10
#define TOPIC(name, members) "\"" name "\":{\"results_topic\":\"out\"," members "}"
#define TENANT(name, members) TOPIC(name, "\"tenant\":\"" name "\"" members)

/* Topics are named by one letter. The ids of their runs start with that letter, and are numbered
 * from 0 for each. */
static int sent[128];
static int64_t slot_ms[128];

static void start(size_t slots, int64_t memory_mb, const char *topics)
{
    AUTO_FREE char *document = string_format("{%s}", topics);
    fake_start(slots);
    fake.engine.scheduler.memory.total_mb = memory_mb;
    fake_reload(SETTING_TOPICS, document);
}

static void use_partition(const char *topic, int32_t number)
{
    fake.partition = window_find(&fake.engine.window, topic, number);
    if (!fake.partition)
        fake.partition = window_add(&fake.engine.window, topic, number, 0);
}

struct load {
    int count, duration_ms;
    int memory_mb;  /* 0 states none. */
    int partitions; /* 0 counts as 1. */
    bool is_guarded;
};

static void send(const char *topic, struct load load)
{
    AUTO_FREE char *limits = string_format("\"limits\":{\"memory_mb\":%d}", load.memory_mb);
    for (int i = 0; i < load.count; i++) {
        AUTO_FREE char *id = string_format("%s%d", topic, sent[(int)*topic]++);
        use_partition(topic, load.partitions ? i % load.partitions : 0);
        fake_send(id, load.is_guarded ? "charge" : "plain", "", load.duration_ms,
                  load.memory_mb ? limits : "");
    }
}

#define SEND(topic, ...) send(topic, (struct load){ .count = __VA_ARGS__ })

/* Measures the sandboxes' time from now on, and holds their memory against the budget. */
static void measure_for(int64_t duration_ms)
{
    memset(slot_ms, 0, sizeof slot_ms);
    for (int64_t ms = 0; ms < duration_ms; ms += SAMPLE_MS) {
        fake_run_for(SAMPLE_MS);
        int64_t bytes = 0;
        LIST_FOR_EACH(run, &fake.engine.runs, struct run, in_engine) {
            if (run->wait != WAIT_SANDBOX)
                continue;
            slot_ms[(int)*run->id] += SAMPLE_MS;
            bytes += run->preparation.plan.sandbox.memory_bytes;
        }
        if (bytes > fake.engine.scheduler.memory.total_mb * (int64_t)MIB)
            ck_abort_msg("the runs have more memory than the budget");
    }
}

#define ASSERT_RATIO(a, b, ratio)                                                                  \
    ck_assert_double_eq_tol((double)(a) / (double)(b), ratio, (ratio)*0.1)

static bool has_started(const char *id)
{
    AUTO_FREE char *effect = string_format("%s:execute", id);
    return fake_find(effect) >= 0;
}

static const struct run *run_named(const char *id)
{
    LIST_FOR_EACH(run, &fake.engine.runs, struct run, in_engine)
        if (text_equal(run->id, id))
            return run;
    ck_abort_msg("there is no run %s", id);
}

static void stop(void)
{
    engine_stop(&fake.engine);
    LIST_FOR_EACH(partition, &fake.engine.window.all, struct partition, in_all)
        partition_close(partition);
    engine_reconsider(&fake.engine);
    fake_run_for(1000);
    ck_assert_int_eq(fake.engine.scheduler.memory.used_mb, 0);
    ck_assert_uint_eq(scheduler_count_free_slots(&fake.engine), fake.engine.slots);
    fake_stop();
}

/* Shares. */

static const struct {
    size_t slots;
    int64_t memory_mb;
    struct load a, b;
    int64_t ms;
} floods[] = {
    { 8, 8192, { 600, 200, .partitions = 1 }, { 600, 200, .partitions = 20 }, 15000 },
    { 8, 8192, { 900, 100, .partitions = 1 }, { 100, 2000, .partitions = 1 }, 12000 },
    { 1, 8192, { 100, 1000, .partitions = 1 }, { 900, 30, .partitions = 1 }, 60000 },
    /* Memory is short, and not slots. */
    { 8, 384, { 300, 100, .partitions = 1 }, { 100, 300, .partitions = 4 }, 30000 },
    { 8, 2048, { 900, 100, .partitions = 1 }, { 200, 500, .partitions = 4 }, 25000 },
};

TEST_ROWS(tenants_share_the_slots_by_time_and_weight, floods)
{
    start(row->slots, row->memory_mb, TENANT("a", ",\"weight\":3") "," TENANT("b", ""));
    send("a", row->a);
    send("b", row->b);
    measure_for(row->ms);
    ASSERT_RATIO(slot_ms['a'], slot_ms['b'], 3);
    stop();
}

TEST(a_tenant_gets_no_more_for_more_topics_and_they_share_by_their_weights)
{
    start(6, 8192,
          TOPIC("a", "\"tenant\":\"t\",\"weight\":2") "," TOPIC("b", "\"tenant\":\"t\"") "," TENANT(
              "c", ""));
    SEND("a", 400, 200);
    SEND("b", 400, 200);
    SEND("c", 400, 200);
    measure_for(20000);
    ASSERT_RATIO(slot_ms['a'] + slot_ms['b'], slot_ms['c'], 2);
    ASSERT_RATIO(slot_ms['a'], slot_ms['b'], 2);
    stop();
}

TEST(a_tenant_alone_has_all_slots_and_owes_nothing_for_that)
{
    start(4, 8192, TENANT("a", "") "," TENANT("b", ""));
    SEND("a", 500, 500);
    measure_for(30000);
    ck_assert_int_ge(slot_ms['a'], 4 * 29000);
    SEND("b", 100, 500);
    measure_for(10000);
    ASSERT_RATIO(slot_ms['a'], slot_ms['b'], 1);
    stop();
}

TEST(runs_that_are_still_going_count)
{
    start(4, 8192, TENANT("a", "") "," TENANT("b", ""));
    SEND("a", 10, 3600000);
    SEND("b", 400, 500);
    measure_for(30000);
    ck_assert_uint_eq(fake.running, 4);
    ASSERT_RATIO(slot_ms['a'], slot_ms['b'], 1);
    stop();
}

TEST(a_debt_of_hours_is_over_within_a_minute)
{
    start(4, 8192, TENANT("a", "") "," TENANT("b", ""));
    SEND("a", 4, 7200000);
    fake_run_for(10);
    SEND("a", 1, 1000);
    SEND("b", 900, 1000);
    fake_run_for(7200000 + 10000);
    ck_assert(!has_started("a4"));
    fake_run_for(50000);
    ck_assert(has_started("a4"));
    ck_assert(!has_started("b899"));
    stop();
}

TEST(a_quiet_tenant_gets_the_next_slot_even_before_runs_that_come_back)
{
    start(2, 8192, TENANT("a", "") "," TENANT("b", ""));
    for (int i = 0; i < 4; i++)
        fake.answers[fake.answer_count++] = ANSWER_UNAVAILABLE;
    SEND("a", 20, 1000, .is_guarded = true);
    fake_run_for(700);
    ck_assert_uint_eq(fake.engine.scheduler.runs[PLACE_ASKING], 4);
    SEND("b", 1, 10);
    fake_run_for(350);
    ck_assert(has_started("b0"));
    stop();
}

TEST(early_claims_stay_within_a_share_and_none_is_given_back)
{
    start(4, 8192, TENANT("a", ",\"weight\":9") "," TENANT("b", ""));
    SEND("a", 1000, 11, .is_guarded = true);
    SEND("b", 1000, 11, .is_guarded = true);
    fake_run_for(1500);
    ck_assert_uint_gt(fake.engine.scheduler.runs[PLACE_ASKING], 0);
    measure_for(1500);
    ck_assert_double_eq_tol((double)slot_ms['a'] / (double)(slot_ms['a'] + slot_ms['b']), 0.9,
                            0.04);
    ck_assert_int_eq(fake_find("released"), -1);
    stop();
}

static void send_copies(const char *topic, int count, int duration_ms)
{
    use_partition(fake.engine.deferred_topic.text, 0);
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *value =
            string_format("{\"run_id\":\"%s%d\",\"unit\":\"plain\",\"labels\":{\"ms\":\"%d\"}}",
                          topic, sent[(int)*topic]++, duration_ms);
        const struct kafka_record origin = { topic, .value = slice_of(value) };
        struct kafka_record *copy = deferred_copy(&origin, fake.partition->topic, "id", "a test");
        copy->offset = fake.partition->next_offset;
        partition_offer(fake.partition, copy, fake.now_ms * 1000);
    }
    engine_wake(&fake.engine);
}

TEST(copies_count_for_the_tenant_of_their_origin)
{
    start(4, 8192, TENANT("a", "") "," TENANT("b", "") "," TENANT("c", ""));
    fake.engine.deferred_topic = topic_name("runfleet", TOPIC_DEFERRED);
    send_copies("a", 200, 500);
    SEND("a", 200, 500);
    SEND("b", 200, 500);
    measure_for(10000);
    ASSERT_RATIO(slot_ms['a'], slot_ms['b'], 1);
    ck_assert(has_started("a15") && has_started("a215")); /* Copies and new records alike. */
    send_copies("c", 1, 10);
    fake_run_for(520);
    ck_assert(has_started("c0"));
    stop();
}

TEST(a_mass_of_copies_is_parked_and_holds_back_no_other_topic)
{
    start(2, 8192, TENANT("a", "") "," TENANT("b", ""));
    fake.engine.deferred_topic = topic_name("runfleet", TOPIC_DEFERRED);
    fake.engine.window.parks = true;
    send_copies("a", 300, 100);
    send_copies("b", 1, 10);
    fake_run_for(110);
    ck_assert(has_started("b0"));
    ck_assert_uint_le(fake.engine.runs.count, LINE_FRONT_MAX + 8);
    fake_run_for(16000);
    ck_assert_int_eq(partition_commit_offset(fake.partition), 301);
    ck_assert_int_lt(fake_find("a200:execute"), fake_find("a299:execute"));
    stop();
}

TEST(a_reload_changes_the_weights_and_the_tenants_of_runs_under_way)
{
    start(8, 8192, TENANT("a", "") "," TENANT("b", ""));
    SEND("a", 600, 200);
    SEND("b", 600, 200);
    fake_run_for(1100);
    fake_reload(SETTING_TOPICS,
                "{" TOPIC("b", "\"tenant\":\"new\",\"weight\":3") "," TENANT("a", "") "}");
    measure_for(10000);
    ASSERT_RATIO(slot_ms['b'], slot_ms['a'], 3);
    stop();
}

/* Reserved slots. */

TEST(reserved_slots_stay_free_and_their_topic_may_use_more)
{
    start(4, 8192, TENANT("a", "") "," TENANT("r", ",\"reserved_slots\":1"));
    SEND("a", 3, 10000);
    SEND("a", 1, 10);
    fake_run_for(1000);
    ck_assert_uint_eq(fake.running, 3);
    SEND("r", 100, 1000);
    fake_run_for(1);
    ck_assert(has_started("r0") && !has_started("r1") && !has_started("a3"));
    fake_run_for(10000);
    measure_for(1000);
    ck_assert_int_eq(slot_ms['r'], 4 * 1000);
    stop();
}

TEST(a_reserved_slot_keeps_memory_and_passes_a_large_run_that_waits)
{
    start(8, 2048, TENANT("a", "") "," TENANT("r", ",\"reserved_slots\":1"));
    SEND("a", 4, 10000);
    SEND("a", 1, 10, 1536);
    fake_run_for(15000);
    ck_assert_uint_eq(fake.running, 1);
    SEND("r", 1, 10);
    fake_run_for(1);
    ck_assert(has_started("r0") && !has_started("a4"));
    stop();
}

TEST(a_run_that_needs_reserved_memory_runs_alone)
{
    start(8, 2048, TENANT("a", "") "," TENANT("r", ",\"reserved_slots\":2"));
    SEND("r", 1, 700);
    SEND("r", 100, 1000);
    fake_run_for(100);
    SEND("a", 1, 10, 2048);
    measure_for(2100);
    ck_assert(has_started("a0"));
    stop();
}

/* Memory. */

TEST(a_run_that_does_not_fit_waits_without_a_slot)
{
    start(2, 1000, TENANT("a", ""));
    SEND("a", 2, 1000, 600);
    SEND("a", 1, 10, 100);
    fake_run_for(500);
    ck_assert_int_eq(run_named("a1")->wait, WAIT_MEMORY);
    ck_assert_int_eq(fake.engine.scheduler.memory.used_mb, 600);
    ck_assert_uint_eq(scheduler_count_free_slots(&fake.engine), 1);
    ck_assert(has_started("a2"));
    fake_run_for(510);
    ck_assert(has_started("a1"));
    stop();
}

TEST(a_backlog_that_waits_for_memory_stays_in_the_window)
{
    start(200, 1024, TENANT("a", ""));
    SEND("a", 500, 1000);
    fake_run_for(500);
    ck_assert_uint_eq(fake.running, 2);
    ck_assert_uint_eq(fake.engine.runs.count, 2 + 1);
    stop();
}

TEST(a_small_run_is_found_behind_many_large_ones_which_keep_their_order)
{
    start(8, 2500, TENANT("a", ""));
    SEND("a", 100, 1000, 1000);
    SEND("a", 1, 10, 64);
    fake_run_for(500);
    ck_assert(has_started("a100") && !has_started("a2"));
    fake_run_for(25000);
    ck_assert(has_started("a51") && !has_started("a52"));
    fake_run_for(25000);
    ck_assert(has_started("a99"));
    stop();
}

static const char *const topics_of_large_run[] = { "a", "b" };

TEST_ROWS(a_large_run_waits_for_at_most_two_generations_of_small_ones, topics_of_large_run)
{
    start(8, 1000, TENANT("a", "") "," TENANT("b", ""));
    for (int i = 1; i <= 8; i++)
        SEND("a", 1, i * 125, 100);
    fake_run_for(10);
    AUTO_FREE char *id = string_format("%s%d", *row, sent[(int)**row]);
    send(*row, (struct load){ 1, 10, .memory_mb = 1000 });
    SEND("a", 500, 1000, 100);
    measure_for(2000);
    ck_assert(has_started(id));
    stop();
}

TEST(small_runs_go_on_while_a_long_run_keeps_a_large_one_out)
{
    start(4, 1000, TENANT("a", "") "," TENANT("b", ""));
    SEND("a", 1, 20000, 100);
    SEND("a", 1, 10, 1000);
    fake_run_for(10);
    SEND("b", 500, 500, 100);
    measure_for(19000);
    ck_assert_int_ge(slot_ms['b'], 3 * 18000);
    measure_for(1600);
    ck_assert(has_started("a1"));
    stop();
}

TEST(a_build_waits_for_memory_and_is_not_starved)
{
    start(4, 1000, TENANT("a", ""));
    SEND("a", 1, 300, 200);
    SEND("a", 100, 1000, 200);
    fake_run_for(10);
    struct memory_budget *memory = &fake.engine.scheduler.memory;
    struct memory_claim build = { .mb = 900 };
    ck_assert(!memory_budget_ask_for_build(memory, &build));
    fake_run_for(1500);
    ck_assert(memory_budget_ask_for_build(memory, &build));
    fake_run_for(5000);
    ck_assert_uint_eq(fake.running, 0);
    memory_budget_release(memory, &build);
    engine_wake(&fake.engine);
    fake_run_for(10);
    ck_assert_uint_eq(fake.running, 4);
    stop();
}

TEST(only_a_run_that_states_more_than_the_budget_is_rejected)
{
    start(4, 384, TENANT("a", ""));
    SEND("a", 1, 10, 385);
    SEND("a", 1, 1000);
    SEND("a", 1, 10, 384);
    fake_run_for(100);
    ck_assert_int_eq(run_named("a1")->preparation.plan.sandbox.memory_bytes, 384 * MIB);
    fake_run_for(1000);
    ck_assert_int_ge(fake_find("a0:rejected"), 0);
    ck_assert_int_ge(fake_find("a2:succeeded"), 0);
    stop();
}
