#include "tests/support/test.h"
#include "tests/worker/core/fake_ports.h"
#include "worker/core/run.h"

static void (*send_usual)(struct sink *sink, struct outgoing *outgoing);
static enum delivery_outcome outcome; /* Of each write to the delayed topic. */

static void send_record(struct sink *sink, struct outgoing *outgoing)
{
    if (!outgoing->is_for_delay) {
        send_usual(sink, outgoing);
        return;
    }
    buffer_add_text(&fake.effects, outgoing->record.value.data ? "copy " : "tombstone ");
    outgoing->delivery = (struct delivery){ .outcome = outcome, .cause = "a cause" };
    engine_post_after(&fake.engine, outgoing->done, fake.ack_ms);
}

static void ignore_list(struct journal *journal, const struct json *list)
{
    (void)journal, (void)list;
}

static void start(enum copies_state state)
{
    static struct ports ports;
    fake_start(1);
    ports = *fake.engine.ports;
    ports.journal.show_runs = ports.journal.show_waits = ignore_list;
    fake.engine.ports = &ports;
    fake.engine.journal = (struct journal *)&ports;
    fake.engine.window.parks = true;
    fake.engine.window.budget = 64 * MIB;
    send_usual = fake.engine.sink->send;
    fake.engine.sink->send = send_record;
    fake.partition->copies.state = state;
}

static void send_later(const char *run_id, const char *key, int64_t delay_ms)
{
    AUTO_FREE char *value =
        string_format("{\"run_id\":\"%s\",\"unit\":\"plain\",\"not_before\":\"%s\"}", run_id,
                      clock_format(fake.now_ms + delay_ms).text);
    const struct kafka_record record = {
        fake.partition->topic,   0, fake.partition->next_offset, fake.now_ms, slice_of(key),
        .value = slice_of(value)
    };
    partition_offer(fake.partition, kafka_record_copy(&record), fake.now_ms * 1000);
    engine_wake(&fake.engine);
}

static void bind_with_delay(int seconds)
{
    struct policy *policy = &fake.engine.policies->items[0];
    json_put_string(policy->document, "unit", "plain");
    json_put_integer(policy->document, "delay_seconds", seconds);
    policy->bound_unit = json_get_string(policy->document, "unit");
}

static void add_stubs(int count)
{
    for (int i = 0; i < count; i++)
        stubs_add(&fake.partition->copies.stubs,
                  &(struct stub){ .origin = 1000 + i, .due_ms = INT64_MAX, .state = STUB_WAITING });
}

TEST(the_offset_is_committed_only_once_the_copy_and_its_audit_record_are_acknowledged)
{
    start(COPIES_KNOWN);
    fake.ack_ms = 100;
    send_later("a", "k", MS_PER_DAY);
    fake_run_for(150);
    ck_assert_str_eq(FAKE_EFFECTS, "copy a:delayed ");
    ck_assert_int_eq(partition_commit_offset(fake.partition), 0);
    fake_run_for(100);
    ck_assert_int_eq(partition_commit_offset(fake.partition), 1);
    fake_stop();
}

static const struct {
    enum copies_state state;
    enum delivery_outcome outcome;
    const char *key;
    int64_t delay_ms;
    const char *before, *after;
} waits[] = {
    { COPIES_KNOWN, DELIVERY_ACKNOWLEDGED, "", 5000, "", "a:succeeded " },
    { COPIES_KNOWN, DELIVERY_ACKNOWLEDGED, "k", 100, "", "a:succeeded " },
    { COPIES_UNUSABLE, DELIVERY_ACKNOWLEDGED, "k", 30000, "", "a:succeeded " },
    { COPIES_KNOWN, DELIVERY_TOO_LARGE, "k", 30000, "copy ", "a:succeeded tombstone " },
    /* A write that has failed may be there all the same. */
    { COPIES_KNOWN, DELIVERY_FAILED, "k", 3000, "copy copy ", "a:succeeded tombstone " },
};

TEST_ROWS(a_request_without_a_copy_waits_in_place_and_runs_on_time, waits)
{
    start(row->state);
    outcome = row->outcome;
    send_later("a", row->key, row->delay_ms);
    fake_run_for(row->delay_ms - 1);
    ck_assert_str_eq(FAKE_EFFECTS, row->before);
    ck_assert_int_eq(partition_commit_offset(fake.partition), 0);
    fake_run_for(100);
    AUTO_FREE char *effects = string_format("%sa:execute a:finished %s", row->before, row->after);
    ck_assert_str_eq(FAKE_EFFECTS, effects);
    ck_assert_int_eq(partition_commit_offset(fake.partition), 1);
    ck_assert_uint_eq(fake.partition->copies.stubs.live, 0);
    fake_stop();
}

TEST(the_request_past_the_limit_is_rejected)
{
    start(COPIES_KNOWN);
    add_stubs(DELAYED_REQUESTS_MAX - 1);
    send_later("last", "k", MS_PER_DAY);
    send_later("more", "k", MS_PER_DAY);
    fake_run_for(100);
    ck_assert_int_ge(fake_find("last:delayed"), 0);
    ck_assert_int_ge(fake_find("more:rejected"), 0);
    ck_assert_uint_eq(fake.partition->copies.stubs.live, DELAYED_REQUESTS_MAX);
    fake_stop();
}

TEST(a_bound_record_past_the_limit_waits_and_counts_from_when_it_was_first_seen)
{
    start(COPIES_KNOWN);
    bind_with_delay(60);
    add_stubs(DELAYED_REQUESTS_MAX);
    fake_send("a", "plain", "k", 0, ""); /* It has no timestamp. */
    fake_run_for(59999);
    ck_assert_str_eq(FAKE_EFFECTS, "");
    fake_run_for(100);
    ck_assert_int_ge(fake_find(":succeeded"), 0);
    fake_stop();
}

TEST(a_record_whose_partition_moves_during_its_copy_is_left_to_the_next_owner)
{
    start(COPIES_KNOWN);
    fake.ack_ms = 100;
    send_later("a", "k", MS_PER_DAY);
    fake_run_for(50);
    partition_close(fake.partition);
    fake_run_for(500);
    ck_assert_uint_eq(fake.engine.runs.count, 0);
    ck_assert_int_eq(partition_commit_offset(fake.partition), 0);
    fake_stop();
}
