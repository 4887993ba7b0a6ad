#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/record/run_id.h"
#include "tests/support/test.h"
#include "tests/worker/core/fake_ports.h"
#include "worker/core/run.h"

#define ANSWER_MS 20
#define RECORD_OF(type)                                                                            \
    "{\"type\":\"record\",\"name\":\"R\",\"fields\":[{\"name\":\"f\",\"type\":\"" type "\"}]}"

static struct {
    struct ports ports;
    const char *schemas[4]; /* By id. */
    bool is_away;
    size_t fetches;
    int64_t answer_ms;
} registry;

static void fetch_schema(struct schema_fetcher *fetcher, struct schema_request *request)
{
    (void)fetcher;
    size_t id = strtoul(request->id.text, NULL, 10);
    AUTO_BUFFER struct buffer text = { 0 };
    registry.fetches++;
    if (id < ARRAY_LENGTH(registry.schemas) && registry.schemas[id])
        buffer_add_text(&text, registry.schemas[id]);
    if (registry.is_away)
        error_record(&request->failure, ERR_UNREACHABLE, 0, "the registry is away");
    else
        request->schema = text.size > 0
                              ? registered_schema_compile(SCHEMA_AVRO, &request->id, &text, 1)
                              : registered_schema_missing(&request->id);
    engine_post_after(&fake.engine, request->done, registry.answer_ms);
}

static void reload(void)
{
    fake_reload(SETTING_TOPICS, "{\"orders\": {\"unit\": \"plain\", \"start\": \"earliest\", "
                                "\"tenant\": \"acme\", \"format\": \"registry\"}}");
}

static void start(void)
{
    log_set_level(LOG_LEVEL_ERROR);
    fake_start(1);
    registry.ports = *fake.engine.ports;
    registry.ports.fetch_schema = fetch_schema;
    registry.schemas[1] = registry.schemas[2] = RECORD_OF("int");
    registry.answer_ms = ANSWER_MS;
    fake.engine.ports = &registry.ports;
    fake.engine.window.parks = true;
    reload();
    fake.partition = window_add(&fake.engine.window, "orders", 0, 0);
}

/* The payload is one byte of Avro: the number 21, which is no boolean. */
static void send(const char *run_id, const char *key, unsigned id)
{
    const char value[] = { 0, 0, 0, (char)(id >> 8), (char)id, 42 };
    const struct kafka_record record = {
        .topic = "orders",
        .offset = fake.partition->next_offset,
        .key = slice_of(key),
        .value = { value, sizeof value },
        .headers = &(struct kafka_header){ HEADER_RUN_ID, slice_of(run_id) },
        .header_count = 1,
    };
    partition_offer(fake.partition, kafka_record_copy(&record), fake.now_ms * 1000);
    engine_wake(&fake.engine);
}

static void send_and_expect(const char *run_id, unsigned id, const char *status)
{
    send(run_id, NULL, id);
    fake_run_for(200);
    AUTO_FREE char *effect = string_format("%s:%s", run_id, status);
    assert_contains(FAKE_EFFECTS, effect);
}

TEST(one_fetch_serves_all_the_records_of_a_schema)
{
    start();
    for (int i = 0; i < 200; i++)
        send("a", NULL, 1);
    fake_run_for(5000);
    ck_assert_int_eq(partition_commit_offset(fake.partition), 200);
    ck_assert_int_lt(fake_find("rejected"), 0);
    ck_assert_uint_eq(registry.fetches, 1);
    fake_stop();
}

TEST(in_an_outage_a_record_waits_without_a_slot_and_holds_back_only_its_key)
{
    start();
    send_and_expect("cached", 1, "succeeded");
    registry.is_away = true;
    send("new", "k", 2);
    send("behind", "k", 1);
    send_and_expect("other", 1, "succeeded");
    fake_run_for(600000);
    ck_assert_int_lt(fake_find("new:"), 0);
    ck_assert_int_lt(fake_find("behind:"), 0);
    ck_assert_uint_eq(fake.partition->ledger.waiting[WAIT_SCHEMA], 1);
    ck_assert_uint_eq(scheduler_count_free_slots(&fake.engine), 1);
    ck_assert_uint_lt(registry.fetches, 130);
    ck_assert_int_eq(fake.engine.meter.schema_failures, (int64_t)registry.fetches - 1);
    send_and_expect("late", 1, "succeeded");

    registry.is_away = false;
    fake_run_for(6000);
    ck_assert_int_ge(fake_find("new:succeeded"), 0);
    ck_assert_int_gt(fake_find("behind:succeeded"), fake_find("new:execute"));
    fake_stop();
}

TEST(a_registry_that_is_known_to_hang_holds_up_no_record_of_a_cached_schema)
{
    start();
    send_and_expect("cached", 1, "succeeded");
    registry.is_away = true;
    registry.answer_ms = 10000;
    send("new", NULL, 2);
    fake_run_for(3 * SCHEMA_REFRESH_MS);
    send_and_expect("late", 1, "succeeded");
    fake_stop();
}

TEST(a_missing_schema_rejects_a_record_and_is_asked_for_again_for_a_later_one)
{
    start();
    send_and_expect("early", 3, "rejected");
    send_and_expect("next", 3, "rejected");
    assert_contains(FAKE_EFFECTS, "early:dead_letter");
    ck_assert_uint_eq(registry.fetches, 1);
    fake_run_for(SCHEMA_FRESH_MS);

    registry.is_away = true;
    send("waiting", NULL, 3);
    fake_run_for(1000);
    registry.is_away = false;
    registry.schemas[3] = RECORD_OF("int");
    fake_run_for(6000);
    assert_contains(FAKE_EFFECTS, "waiting:succeeded");
    fake_stop();
}

TEST(a_flood_of_garbage_ids_is_bounded_and_pushes_no_schema_out)
{
    start();
    send_and_expect("first", 1, "succeeded");
    for (unsigned id = 10; id < 10 + 2 * SCHEMAS_KEPT_MAX; id++) {
        send("garbage", NULL, id);
        fake_run_for(10);
    }
    fake_run_for(1000);
    ck_assert_int_eq(partition_commit_offset(fake.partition), 1 + 2 * SCHEMAS_KEPT_MAX);
    ck_assert_uint_eq(fake.engine.schemas.entries.count, 1 + SCHEMAS_KEPT_MAX);
    registry.is_away = true;
    send_and_expect("last", 1, "succeeded");
    fake_stop();
}

TEST(a_backlog_of_garbage_ids_queues_few_fetches_for_a_slow_registry)
{
    start();
    registry.answer_ms = 5000;
    for (unsigned id = 10; id < 800; id++)
        send("garbage", NULL, id);
    fake_run_for(4000);
    ck_assert_uint_le(registry.fetches, 65);
    fake_run_for(120000);
    ck_assert_int_eq(partition_commit_offset(fake.partition), 790);
    fake_stop();
}

TEST(a_record_is_not_rejected_for_a_schema_from_before_a_restore)
{
    start();
    registry.schemas[1] = RECORD_OF("boolean");
    send_and_expect("unfit", 1, "rejected");
    fake_run_for(SCHEMA_FRESH_MS);
    registry.schemas[1] = RECORD_OF("int");
    send_and_expect("fit", 1, "succeeded");
    ck_assert_uint_eq(registry.fetches, 2);
    fake_stop();
}

static const struct {
    int64_t idle_ms;
    bool reloads;
    const char *next, *after_that;
} restores[] = {
    { 2000, false, "succeeded", "succeeded" },
    { 2000, true, "rejected", "rejected" },
    { SCHEMA_REFRESH_MS, false, "succeeded", "rejected" },
    { 2 * SCHEMA_REFRESH_MS, false, "rejected", "rejected" },
};

TEST_ROWS(a_cached_schema_gives_way_to_another_under_its_id, restores)
{
    start();
    send_and_expect("a", 1, "succeeded");
    registry.schemas[1] = RECORD_OF("boolean");
    fake_run_for(row->idle_ms);
    if (row->reloads)
        reload();
    send_and_expect("b", 1, row->next);
    send_and_expect("c", 1, row->after_that);
    fake_stop();
}

TEST(a_schema_that_the_registry_has_lost_goes_on_serving)
{
    start();
    send_and_expect("a", 1, "succeeded");
    registry.schemas[1] = NULL;
    fake_run_for(2 * SCHEMA_REFRESH_MS);
    send_and_expect("b", 1, "succeeded");
    ck_assert_uint_eq(registry.fetches, 2);
    fake_stop();
}

TEST(a_run_decodes_again_with_the_schema_that_it_was_admitted_with)
{
    start();
    send_and_expect("warm", 1, "succeeded");
    fake.ack_ms = 60000;
    send("a", NULL, 1);
    fake_run_for(100);
    struct run *run = LIST_FIRST(&fake.engine.runs, struct run, in_engine);
    ck_assert_ptr_nonnull(run);
    schema_cache_done(&fake.engine.schemas);
    admit_drop_input(run);
    struct error err;
    ck_assert_int_eq(admit_restore_input(run, &err), 1);
    assert_json(run->admission.request.input, "{`f`:21}");
    fake_stop();
}
