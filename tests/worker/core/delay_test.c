#include "tests/support/test.h"
#include "tests/worker/core/fake_ports.h"
#include "worker/core/run.h"

static void (*send_usual)(struct sink *sink, struct outgoing *outgoing);
static struct delivery report; /* Of each write to the delayed topic. */
static enum error_code blob_fault;
static int64_t blobs_kept_until_ms;
static const char *more_members = ""; /* Of each request. */

static void send_record(struct sink *sink, struct outgoing *outgoing)
{
    if (!outgoing->is_for_delay) {
        send_usual(sink, outgoing);
        return;
    }
    buffer_add_text(&fake.effects, outgoing->record.value.data ? "copy " : "tombstone ");
    outgoing->delivery = report;
    outgoing->delivery.cause = "a cause";
    engine_post_after(&fake.engine, outgoing->done, fake.ack_ms);
}

static void ignore_list(struct journal *journal, const struct json *list)
{
    (void)journal, (void)list;
}

static void offload(struct transfers *transfers, struct chore *chore)
{
    (void)transfers;
    chore->work(chore);
    engine_post(&fake.engine, chore->done);
}

static int keep_blobs(const struct transfers *transfers, const char *tenant,
                      const struct request *request, int64_t wait_ms, struct error *err)
{
    (void)transfers, (void)tenant, (void)request;
    buffer_add_text(&fake.effects, "keep ");
    blobs_kept_until_ms = fake.now_ms + wait_ms;
    return blob_fault == ERR_NONE ? 0 : error_set(err, blob_fault, "a cause");
}

static void start(enum copies_state state)
{
    static struct ports ports;
    fake_start(1);
    ports = *fake.engine.ports;
    ports.journal.show_runs = ports.journal.show_waits = ignore_list;
    ports.files.offload = offload;
    ports.files.keep_blobs = keep_blobs;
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
        string_format("{\"run_id\":\"%s\",\"unit\":\"plain\",\"not_before\":\"%s\"%s}", run_id,
                      clock_format(fake.now_ms + delay_ms).text, more_members);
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
    struct error err;
    json_put_string(policy->document, "unit", "plain");
    json_put_integer(policy->document, "delay_seconds", seconds);
    json_put_string(policy->document, "start", "latest");
    ASSERT_OK(binding_read(policy->document, &policy->binding, &err));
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
    /* The topic has been deleted, or is forbidden. */
    { COPIES_KNOWN, DELIVERY_FAILED, "k", 3000, "copy copy ", "a:succeeded tombstone " },
};

TEST_ROWS(a_request_without_a_copy_waits_in_place_and_runs_on_time, waits)
{
    start(row->state);
    report = (struct delivery){ .outcome = row->outcome,
                                .is_shut_out = row->outcome == DELIVERY_FAILED };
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

TEST(the_tombstone_of_an_unconfirmed_copy_is_sent_until_it_is_acknowledged)
{
    start(COPIES_KNOWN);
    report = (struct delivery){ .outcome = DELIVERY_FAILED, .maybe_written = true };
    send_later("a", "k", 1000);
    fake_run_for(2500);
    ck_assert_str_eq(FAKE_EFFECTS, "copy a:execute a:finished a:succeeded tombstone tombstone ");
    ck_assert_int_eq(partition_commit_offset(fake.partition), 0);
    report.outcome = DELIVERY_ACKNOWLEDGED;
    fake_run_for(1000);
    ck_assert_int_eq(partition_commit_offset(fake.partition), 1);
    ck_assert_uint_eq(fake.partition->copies.unconfirmed.count, 0);
    fake_stop();
}

/* Its wait is too short for a copy, but an earlier copy is due, and it must not overtake that. */
TEST(an_unconfirmed_copy_gets_its_tombstone_however_short_its_wait_was)
{
    start(COPIES_KNOWN);
    struct stubs *stubs = &fake.partition->copies.stubs;
    stubs_add(stubs, &(struct stub){ .origin = 1000, .due_ms = 1 });
    stubs_schedule(stubs, stubs_find(stubs, 1000, 0));
    report = (struct delivery){ .outcome = DELIVERY_FAILED, .maybe_written = true };
    send_later("a", "k", 50);
    fake_run_for(25);
    stubs_remove(stubs, stubs_find(stubs, 1000, 0));
    report.outcome = DELIVERY_ACKNOWLEDGED;
    fake_run_for(100);
    ck_assert_str_eq(FAKE_EFFECTS, "copy a:execute a:finished a:succeeded tombstone ");
    fake_stop();
}

#define WITH_ARTIFACT ",\"files\":[{\"from\":\"artifact://report\"}]"

TEST(a_request_is_copied_only_once_the_blob_store_keeps_its_blobs)
{
    start(COPIES_KNOWN);
    more_members = WITH_ARTIFACT;
    blob_fault = ERR_UNREACHABLE;
    int64_t due_ms = fake.now_ms + 7 * MS_PER_DAY;
    send_later("a", "k", 7 * MS_PER_DAY);
    fake_run_for(3000);
    ck_assert_str_eq(FAKE_EFFECTS, "keep keep ");
    ck_assert_int_eq(partition_commit_offset(fake.partition), 0);
    blob_fault = ERR_NONE;
    fake_run_for(2000);
    ck_assert_str_eq(FAKE_EFFECTS, "keep keep keep copy a:delayed ");
    ck_assert_int_eq(blobs_kept_until_ms, due_ms);
    fake_stop();
}

TEST(a_request_that_waits_in_place_has_its_blobs_kept_too)
{
    start(COPIES_UNUSABLE);
    more_members = WITH_ARTIFACT;
    send_later("a", "k", 7 * MS_PER_DAY);
    fake_run_for(10000);
    ck_assert_str_eq(FAKE_EFFECTS, "keep ");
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

static void send_input(const char *value)
{
    const struct kafka_record record = {
        fake.partition->topic,    0, fake.partition->next_offset, fake.now_ms, slice_of("ada"),
        .value = slice_of(value),
    };
    partition_offer(fake.partition, kafka_record_copy(&record), fake.now_ms * 1000);
    engine_wake(&fake.engine);
    fake_run_for(100);
}

TEST(a_route_with_a_longer_delay_holds_up_no_later_record_of_its_key)
{
    start(COPIES_KNOWN);
    json_put(fake.engine.policies->items[0].document, "routes",
             test_json("[{`when`:{`/remind`:true}},{`delay_seconds`:0}]"));
    bind_with_delay(86400);
    send_input("{\"remind\":true}");
    ck_assert(fake_find("copy ") == 0 && fake_find(":succeeded") < 0);
    send_input("{}");
    ck_assert_int_ge(fake_find(":succeeded"), 0);
    ck_assert_int_eq(partition_commit_offset(fake.partition), 2);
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
