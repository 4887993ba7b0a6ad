/* What the census counts and the survey shows, for records with and without runs. */
#include "worker/core/census.h"

#include <string.h>

#include "shared/base/text.h"
#include "tests/support/test.h"
#include "tests/worker/core/fake_ports.h"
#include "tests/worker/core/take.h"
#include "worker/core/demand.h"

static struct {
    struct json *list;
    size_t writes, bytes;
} shown;

static void show_runs(struct journal *journal, const struct json *runs)
{
    (void)journal, (void)runs;
}

static void show_contract(struct journal *journal, const struct unit *unit, int64_t lifetime_ms)
{
    (void)journal, (void)unit, (void)lifetime_ms;
}

static void show_waits(struct journal *journal, const struct json *waits)
{
    (void)journal;
    json_free(shown.list);
    shown.list = json_copy(waits);
    shown.writes++;
    JSON_FOR_EACH(row, json_get(waits, "partitions"))
        shown.bytes += strlen(json_get_string(row, "spans"));
}

static void start(size_t slots)
{
    static struct ports ports;
    fake_start(slots);
    ports = *fake.engine.ports;
    ports.journal.show_runs = show_runs;
    ports.journal.show_contract = show_contract;
    ports.journal.show_waits = show_waits;
    fake.engine.ports = &ports;
    fake.engine.journal = (struct journal *)&shown;
    fake.engine.window.parks = true;
    fake.engine.window.budget = 64 * MIB;
}

static void stop(void)
{
    json_free(TAKE(shown.list));
    fake_stop();
}

/* Its run takes an hour. */
static void offer(const char *key, int64_t sent_ms)
{
    const struct kafka_record record = {
        .topic = fake.partition->topic,
        .offset = fake.partition->next_offset,
        .timestamp_ms = sent_ms,
        .key = slice_of(key),
        .value = slice_of("{\"unit\":\"plain\",\"labels\":{\"ms\":\"3600000\"}}"),
    };
    partition_offer(fake.partition, kafka_record_copy(&record), fake.now_ms * 1000);
    engine_wake(&fake.engine);
}

static const char *shown_wait(int64_t offset)
{
    AUTO_JSON struct json *source = test_json("{`partition`: 0}");
    json_put_string(source, "topic", fake.partition->topic);
    json_put_integer(source, "offset", offset);
    return waits_find(shown.list, source);
}

static struct headcount count(void)
{
    DONE(census_done) struct census census = census_take(&fake.engine);
    return census.partitions[0].count;
}

static double workers_wanted(void)
{
    DONE(census_done) struct census census = census_take(&fake.engine);
    return demand_count_workers(&census);
}

TEST(each_record_counts_once_under_what_it_waits_for)
{
    start(2);
    const char *const keys[] = { "a", "a", "b", "c", "a", "c" };
    for (size_t i = 0; i < ARRAY_LENGTH(keys); i++)
        offer(keys[i], fake.now_ms - 10000 + 1000 * (int64_t)i);
    fake_run_for(1000);

    struct headcount now = count();
    ck_assert_int_eq(now.busy, 2);
    ck_assert_int_eq(now.waits[WAIT_KEY], 3);
    ck_assert_int_eq(now.waits[WAIT_SLOT], 1);
    ck_assert_int_eq(headcount_waiting(&now), 4);
    ck_assert_int_eq(now.oldest_ms, 10000);
    const char *const waits[] = { NULL, "key", NULL, "slot", "key", "key", NULL };
    for (size_t i = 0; i < ARRAY_LENGTH(waits); i++)
        ck_assert_pstr_eq(shown_wait((int64_t)i), waits[i]);
    stop();
}

TEST(a_run_that_waits_for_redis_is_not_busy_and_wants_no_worker)
{
    start(2);
    fake.answers[fake.answer_count++] = ANSWER_UNAVAILABLE;
    fake_send("a", "charge", "", 0, "");
    fake_run_for(400);
    struct headcount now = count();
    ck_assert_int_eq(now.waits[WAIT_REDIS], 1);
    ck_assert_int_eq(headcount_unstarted(&now), 1);
    ck_assert_double_eq(workers_wanted(), 0);
    stop();
}

TEST(the_list_goes_with_the_last_wait_and_then_nothing_is_left_to_do)
{
    start(1);
    fake_send("a", "plain", "k", 1000, "");
    fake_send("b", "plain", "k", 0, "");
    fake_run_for(900);
    ck_assert_str_eq(shown_wait(1), "key");
    fake_run_for(1000);
    ck_assert_ptr_null(shown.list);
    ck_assert_uint_eq(shown.writes, 2);
    survey_soon(&fake.engine);
    ck_assert(!task_is_waiting(&fake.engine.survey.task));
    stop();
}

/* Here every other record is parked, and the rest wait behind a key: the most spans there can be.
 */
TEST(many_records_without_bytes_are_all_shown_at_a_bounded_rate)
{
    enum {
        RECORDS = 200000
    };
    start(1);
    offer("hot", fake.now_ms);
    fake_run_for(0);
    for (int i = 1; i < RECORDS; i++) {
        offer(i % 2 ? "hot" : "", fake.now_ms);
        if (i % 2 == 0)
            ticket_park(window_take(&fake.engine.window), WAIT_THROTTLE);
    }
    fake_run_for(1000);
    ck_assert(!ledger_find(&fake.partition->ledger, RECORDS - 1)->has_ticket);
    for (int64_t offset = 1; offset < RECORDS; offset += 9973)
        ck_assert_str_eq(shown_wait(offset), offset % 2 ? "key" : "throttle");
    ck_assert_str_eq(shown_wait(RECORDS - 1), "key");
    ck_assert_int_eq(count().waits[WAIT_THROTTLE], RECORDS / 2 - 1);

    shown.bytes = 0;
    for (int second = 0; second < 30; second++) {
        offer("hot", fake.now_ms);
        fake_run_for(1000);
    }
    ck_assert_uint_gt(shown.bytes, RECORDS);
    ck_assert_uint_le(shown.bytes, 30 * 100000);
    stop();
}

TEST(the_oldest_record_has_its_age_without_its_bytes)
{
    start(1);
    offer("k", fake.now_ms - 90000);
    fake_run_for(0);
    /* Records that are not due use up the room for spare tickets. */
    for (int64_t last = 0; ledger_find(&fake.partition->ledger, last)->has_ticket; last++) {
        offer("", fake.now_ms - 80000);
        ticket_park(window_take(&fake.engine.window), WAIT_TIME);
    }
    ck_assert_int_eq(count().oldest_ms, 0);
    offer("k", fake.now_ms - 70000);
    ck_assert(!ledger_find(&fake.partition->ledger, fake.partition->next_offset - 1)->has_ticket);
    offer("k", fake.now_ms);
    ck_assert_int_eq(count().oldest_ms, 70000);
    stop();
}

/* Each run has the default of 512 MB. */
TEST(records_behind_runs_that_lack_memory_lack_it_too_and_want_workers)
{
    start(8);
    fake.engine.scheduler.memory.total_mb = 1024;
    offer("", fake.now_ms);
    fake_run_for(1000);
    ck_assert_double_eq(workers_wanted(), 0.5);
    for (int i = 1; i < 100; i++)
        offer("", fake.now_ms);
    fake_run_for(1000);
    ck_assert_int_eq(count().waits[WAIT_MEMORY], 98);
    ck_assert_str_eq(shown_wait(2), "memory");
    ck_assert_str_eq(shown_wait(99), "memory");
    ck_assert_double_eq(workers_wanted(), 1);
    stop();
}
