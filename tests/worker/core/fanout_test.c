#include "worker/core/fanout.h"

#include <stdlib.h>
#include <string.h>

#include "shared/record/deferred.h"
#include "shared/record/run_id.h"
#include "tests/support/test.h"
#include "tests/worker/core/fake_ports.h"
#include "worker/core/census.h"
#include "worker/core/refill.h"
#include "worker/core/run.h"

#define EACH_PLAIN "unit: plain, for_each: /items"
#define DEFERRED "runfleet.deferred"

static void (*send_usual)(struct sink *sink, struct outgoing *outgoing);
static struct json *results; /* The last of each run, by its id. */
static struct parent dead_parent;

static void send_record(struct sink *sink, struct outgoing *outgoing)
{
    struct json *result = NULL;
    if (!outgoing->answers)
        dead_parent = parent_from_trailer(&outgoing->record);
    else if (json_parse_record(outgoing->record.value, &result, &(struct error){ 0 }) == 0)
        json_put(results, json_get_string(result, "run_id"), result);
    send_usual(sink, outgoing);
}

static void offload(struct pool *pool, struct chore *chore)
{
    (void)pool;
    chore->work(chore);
    engine_post(&fake.engine, chore->done);
}

static void bind_topic(const char *keys)
{
    AUTO_FREE char *topics =
        string_format("{orders: {start: earliest, labels_from: {ms: /items/ms}, %s}}", keys);
    fake_reload(SETTING_TOPICS, topics);
}

static void start(size_t slots, const char *keys)
{
    static struct ports ports;
    fake_start(slots);
    ports = *fake.engine.ports;
    ports.offload = offload;
    fake.engine.ports = &ports;
    bind_topic(keys);
    fake.engine.window.parks = true;
    fake.engine.window.budget = 64 * MIB;
    fake.engine.deferred_topic = (struct topic_name){ DEFERRED };
    fake.partition = window_add(&fake.engine.window, "orders", 0, 0);
    send_usual = fake.engine.sink->send;
    fake.engine.sink->send = send_record;
    results = json_new_object();
}

static void stop(void)
{
    fake_stop();
    json_free(results);
    ck_assert_uint_eq(fake.generations, 0);
    ck_assert_uint_eq(fake.engine.window.entries + fake.engine.window.bytes, 0);
}

/* The caller frees it. */
static struct kafka_record *record_of(const char *id, const char *key, const char *text)
{
    AUTO_JSON struct json *tree = test_json(text);
    AUTO_FREE char *value = json_print(tree, JSON_COMPACT);
    return kafka_record_copy(&(struct kafka_record){
        "orders", 0, fake.partition->next_offset, 0, slice_of(key), slice_of(value),
        &(struct kafka_header){ HEADER_RUN_ID, slice_of(id) }, .header_count = 1 });
}

static void send_text(const char *id, const char *key, const char *text)
{
    partition_offer(fake.partition, record_of(id, key, text), fake.now_ms * 1000);
    engine_wake(&fake.engine);
}

/* The caller frees it. */
static struct kafka_record *list_of(const char *id, const char *key, int count, int duration_ms)
{
    AUTO_BUFFER struct buffer text = { 0 };
    for (int i = 0; i < count; i++)
        buffer_printf(&text, "%s{`ms`: %d}", i == 0 ? "{`items`: [" : ",", duration_ms);
    buffer_add_text(&text, "]}");
    return record_of(id, key, buffer_text(&text));
}

static void send_list(const char *id, const char *key, int count, int duration_ms)
{
    partition_offer(fake.partition, list_of(id, key, count, duration_ms), fake.now_ms * 1000);
    engine_wake(&fake.engine);
}

static size_t count_effects(const char *effect)
{
    size_t count = 0;
    for (const char *at = FAKE_EFFECTS; (at = strstr(at, effect)); at++)
        count++;
    return count;
}

static int64_t count_waiting(enum wait wait)
{
    DONE(census_done) struct census census = census_take(&fake.engine);
    return census.partitions[1].count.waits[wait];
}

static void cancel(const char *run_id)
{
    AUTO_JSON struct json *record = control_new(CONTROL_CANCEL, run_id, "ann");
    AUTO_FREE char *text = json_print(record, JSON_COMPACT);
    cancels_add(&fake.engine.cancels, slice_of(text));
    engine_heed_cancels(&fake.engine);
}

static void set_paused(bool is_paused)
{
    AUTO_JSON struct json *record = pause_record_new("orders", is_paused, "ann", NULL, 0);
    AUTO_FREE char *text = json_print(record, JSON_COMPACT);
    engine_heed_pause(&fake.engine,
                      &(struct kafka_record){ .key = slice_of("orders"), .value = slice_of(text) });
}

TEST(elements_run_side_by_side_and_the_offset_and_the_key_wait_for_the_last)
{
    start(4, "unit: charge, for_each: /items");
    send_text("a", "k", "{`items`: [{`ms`: 10}, {`ms`: 1000}, {`ms`: 10}]}");
    send_list("b", "k", 1, 10);
    fake_run_for(500);
    ck_assert_uint_eq(fake.most_running, 3);
    ck_assert_uint_eq(json_count(results), 2);
    ck_assert_int_eq(partition_commit_offset(fake.partition), 0);
    fake_run_for(1000);
    ck_assert_int_gt(fake_find("b:0:claim"), fake_find("a:1:succeeded"));
    ck_assert_int_eq(partition_commit_offset(fake.partition), 2);
    assert_json(json_at(results, "/a:1/parent"), "{\"run_id\":\"a\",\"index\":1,\"count\":3}");
    ck_assert_str_ne(json_string(json_at(results, "/a:0/receipt/operation_key")),
                     json_string(json_at(results, "/a:2/receipt/operation_key")));
    stop();
}

TEST(the_elements_of_one_cloudevent_are_operations_of_their_own)
{
    start(4, "unit: charge, for_each: /data/items, dedupe_events: true");
    send_text("a", "",
              "{`specversion`: `1.0`, `id`: `1`, `source`: `/s`, `type`: `t`, "
              "`data`: {`items`: [{}, {}]}}");
    fake_run_for(500);
    ck_assert_str_ne(json_string(json_at(results, "/a:0/receipt/operation_key")),
                     json_string(json_at(results, "/a:1/receipt/operation_key")));
    stop();
}

TEST(a_bad_element_is_rejected_alone_and_its_dead_letter_names_it)
{
    start(4, EACH_PLAIN);
    send_text("a", "", "{`items`: [{}, 7, {}]}");
    fake_run_for(500);
    ck_assert_uint_eq(count_effects(":succeeded"), 2);
    assert_contains(FAKE_EFFECTS, "a:1:dead_letter");
    ck_assert_str_eq(dead_parent.run_id, "a");
    ck_assert_uint_eq(dead_parent.index, 1);
    ck_assert_int_eq(partition_commit_offset(fake.partition), 1);
    stop();
}

static const struct {
    size_t count;
    const char *effects;
} copies[] = {
    { 3, "a:1:execute a:1:finished a:1:succeeded " },
    { 4, "a:1:finished a:1:dead_letter a:1:rejected " }, /* It was made from another list. */
};

TEST_ROWS(a_copy_that_names_an_element_runs_no_other, copies)
{
    start(4, EACH_PLAIN);
    AUTO_FREE struct kafka_record *record = list_of("a", "", 3, 10);
    AUTO_FREE struct kafka_record *whole = deferred_copy(record, DEFERRED, "a:1", "dead:0");
    struct partition *deferred = window_add(&fake.engine.window, DEFERRED, 0, 0);
    partition_offer(deferred, parent_mark(whole, &(struct parent){ "a", 1, row->count }), 0);
    engine_wake(&fake.engine);
    fake_run_for(500);
    ck_assert_str_eq(FAKE_EFFECTS, row->effects);
    ck_assert_int_eq(json_integer(json_at(results, "/a:1/parent/index"), -1), 1);
    stop();
}

TEST(a_copy_of_a_whole_record_runs_each_element_under_its_first_id)
{
    start(4, EACH_PLAIN);
    AUTO_FREE struct kafka_record *record = list_of("a", "", 600, 10);
    struct partition *deferred = window_add(&fake.engine.window, DEFERRED, 0, 0);
    partition_offer(deferred, deferred_copy(record, DEFERRED, "a", "dead:0"), 0);
    engine_wake(&fake.engine);
    fake_run_for(5000);
    ck_assert_uint_eq(count_effects(":execute"), 600);
    ck_assert_uint_eq(fake.most_running, 4);
    ck_assert_str_eq(json_string(json_at(results, "/a:599/source/topic")), "orders");
    ck_assert_int_eq(partition_commit_offset(deferred), 1);
    stop();
}

TEST(a_record_that_kafka_has_lost_is_given_up_with_its_parked_elements)
{
    start(1, EACH_PLAIN);
    fake.engine.window.size = 2;
    for (int i = 0; i < 5; i++)
        send_list((char[]){ (char)('a' + i), '\0' }, "", 20, 10);
    fake_run_for(5);
    set_paused(true);
    fake_run_for(1000);
    set_paused(false);
    size_t lost = 0;
    for (int step = 0; step < 500; step++, fake_run_for(20)) {
        for (int i = 0; i < 5; i++) {
            lost += refill_find_wanted(fake.partition, i) != NULL;
            refill_give_up(fake.partition, i);
        }
        engine_wake(&fake.engine);
    }
    ck_assert_uint_gt(lost, 0);
    ck_assert_uint_eq(fake.partition->ledger.unfinished, 0);
    stop();
}

TEST(a_long_list_opens_few_elements_and_lets_other_records_pass)
{
    start(8, EACH_PLAIN);
    send_list("a", "k", ELEMENTS_MAX, 100);
    fake_run_for(50);
    ck_assert_int_eq(count_waiting(WAIT_SLOT), ELEMENTS_MAX - 8);
    const struct decoded_list *decoded =
        fanout_of(fake.partition, ledger_next(&fake.partition->ledger, NULL))->decoded;
    ck_assert_uint_eq(decoded->holders, 1 + 8);
    send_list("b", "other", 1, 10);
    fake_run_for(500);
    assert_contains(FAKE_EFFECTS, "b:0:succeeded");
    ck_assert_uint_le(fake.partition->open_elements, 24);
    stop();
}

TEST(a_parent_whose_elements_are_all_parked_is_shed_and_fetched_again)
{
    start(1, EACH_PLAIN);
    fake.engine.window.size = 2;
    enum {
        LISTS = 5,
        EACH = 300
    };
    struct kafka_record *sent[LISTS];
    for (int i = 0; i < LISTS; i++) {
        sent[i] = list_of((char[]){ (char)('a' + i), '\0' }, "", EACH, 10);
        partition_offer(fake.partition, kafka_record_copy(sent[i]), 0);
    }
    engine_wake(&fake.engine);
    fake_run_for(5);
    set_paused(true);
    fake_run_for(1000);
    ck_assert_int_eq(count_waiting(WAIT_PAUSE), LISTS * EACH - 1);
    ck_assert_uint_le(fake.partition->open_elements, (size_t)LISTS * WAITING_ELEMENTS_MAX);
    ck_assert_uint_eq(fake.partition->held[CHARGE_ACTIVE].tickets, 0);

    set_paused(false);
    size_t fetches = 0;
    for (int step = 0; step < 2000; step++, fake_run_for(20)) {
        for (int i = 0; i < LISTS; i++) {
            if (!refill_find_wanted(fake.partition, i))
                continue;
            fetches += refill_take(fake.partition, kafka_record_copy(sent[i]), 0);
            engine_wake(&fake.engine);
        }
    }
    ck_assert_uint_gt(fetches, 0);
    ck_assert_uint_eq(count_effects(":execute"), (size_t)LISTS * EACH);
    ck_assert_int_eq(partition_commit_offset(fake.partition), LISTS);
    for (int i = 0; i < LISTS; i++)
        free(sent[i]);
    stop();
}

static const struct {
    const char *keys;
    size_t claims, dead_letters;
} reloads[] = {
    { "unit: charge, for_each: /items", 2, 0 },
    { "unit: plain", 0, 2 },
    { "unit: plain, for_each: /others", 0, 2 },
    { EACH_PLAIN ", when: {/kind: other}", 0, 2 },
};

TEST_ROWS(a_reload_neither_loses_nor_doubles_an_element, reloads)
{
    start(1, EACH_PLAIN);
    send_text("a", "", "{`items`: [{`ms`: 100}, {}, {}], `others`: [{}, {}, {}]}");
    fake_run_for(50);
    bind_topic(row->keys);
    fake_run_for(1000);
    ck_assert_uint_eq(count_effects(":finished"), 3);
    ck_assert_uint_eq(json_count(results), 3);
    ck_assert_uint_eq(count_effects(":claim"), row->claims);
    ck_assert_uint_eq(count_effects(":dead_letter"), row->dead_letters);
    ck_assert_uint_eq(fake.generations, 1);
    ck_assert_int_eq(partition_commit_offset(fake.partition), 1);
    stop();
}

TEST(an_element_is_cancelled_by_its_own_id_and_all_by_the_parents)
{
    start(1, EACH_PLAIN);
    send_list("a", "", 100, 5000);
    fake_run_for(50);
    cancel("a:2");
    fake_run_for(100);
    ck_assert_str_eq(FAKE_EFFECTS, "a:0:execute a:2:finished a:2:cancelled ");
    cancel("a");
    fake_run_for(400);
    ck_assert_uint_eq(count_effects(":cancelled"), 100);
    ck_assert_uint_eq(count_effects(":execute"), 1);
    ck_assert_int_eq(partition_commit_offset(fake.partition), 1);
    stop();
}

static const struct {
    const char *progress;
    size_t starts;
} handovers[] = {
    { "{`version`:1,`list`:`/items`,`count`:5,`next`:4,`left`:[[1,0]]}", 2 },
    { "{`version`:1,`list`:`/items`,`count`:5,`next`:5,`left`:[]}", 0 },
    { "{`version`:2,`list`:`/items`,`count`:5,`next`:4,`left`:[]}", 5 },
    { "{`version`:1,`list`:`/others`,`count`:5,`next`:4,`left`:[]}", 5 },
    { "{`version`:1,`list`:`/items`,`count`:6,`next`:4,`left`:[]}", 5 },
    { "{`version`:1,`list`:`/items`,`count`:5,`next`:6,`left`:[]}", 5 },
    { "{`version`:1,`list`:`/items`,`count`:5,`next`:4,`left`:[[1,0],[1,0]]}", 5 },
    { "{`version`:1,`list`:`/items`,`count`:5,`next`:4}", 5 },
};

TEST_ROWS(only_sound_progress_in_the_same_list_spares_elements, handovers)
{
    start(4, EACH_PLAIN);
    AUTO_FREE struct kafka_record *record = list_of("a", "", 5, 10);
    AUTO_JSON struct json *progress = test_json(row->progress);
    AUTO_FREE char *name = kept_name_progress(record), *text = json_print(progress, JSON_COMPACT);
    AUTO_FREE char *value = string_format(KEPT_FINISHED " %s", text);
    ck_assert(kept_add(&fake.partition->handover.kept, name, value));
    send_list("a", "", 5, 10);
    fake_run_for(500);
    ck_assert_uint_eq(count_effects(":execute"), row->starts);
    ck_assert_int_eq(partition_commit_offset(fake.partition), 1);
    stop();
}

TEST(a_running_element_outlasts_its_partition)
{
    start(2, EACH_PLAIN);
    send_list("a", "k", 10, 100);
    fake_run_for(50);
    partition_detach(fake.partition);
    engine_reconsider(&fake.engine);
    fake_run_for(1000);
    ck_assert_uint_eq(count_effects(":execute"), 2);
    ck_assert_str_eq(json_string(json_at(results, "/a:1/source/key")), "k");
    ck_assert_uint_eq(fake.engine.window.detached.count, 0);
    stop();
}
