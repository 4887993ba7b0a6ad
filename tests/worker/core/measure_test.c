#include "worker/core/measure.h"

#include "shared/base/text.h"
#include "tests/support/test.h"
#include "tests/worker/core/fake_ports.h"

/* Sends a request whose timestamp is `age_ms` before the present. */
static void send_aged(const char *value, int64_t age_ms)
{
    const struct kafka_record record = {
        .topic = fake.partition->topic,
        .offset = fake.partition->next_offset,
        .timestamp_ms = fake.now_ms - age_ms,
        .value = slice_of(value),
    };
    partition_offer(fake.partition, kafka_record_copy(&record), fake.now_ms * 1000);
    engine_wake(&fake.engine);
}

static struct unit_meter *meter_of(const char *unit)
{
    return meter_of_unit(&fake.engine.meter, fake.partition->topic, unit);
}

static const struct {
    int64_t age_ms;
    double queued_seconds;
} clocks[] = {
    { 0, 2 },
    { 5000, 7 },
    { -60000, 2 },  /* The sender's clock is ahead. */
    { 1000001, 2 }, /* Kafka's timestamp is -1 for a record that has none. */
};

TEST_ROWS(a_request_is_queued_at_least_as_long_as_the_worker_has_had_it, clocks)
{
    fake_start(1);
    fake_send("blocker", "plain", "", 2000, "");
    send_aged("{\"unit\":\"plain\",\"labels\":{\"ms\":\"0\"}}", row->age_ms);
    fake_run_for(3000);
    ck_assert_double_eq(meter_of("plain")->queue_wait.sum, row->queued_seconds);
    fake_stop();
}

TEST(no_request_invents_a_unit)
{
    fake_start(1);
    fake_send("a", "made-up", "", 0, "");
    send_aged("{\"exec\":{\"argv\":[\"true\"]}}", 0);
    send_aged("junk", 0);
    fake_send("b", "plain", "", 0, "");
    fake_run_for(1000);
    ck_assert_int_eq(fake.engine.meter.runs, 4);
    ck_assert_uint_eq(fake.engine.meter.topics.count, 1);
    ck_assert_uint_eq(fake.engine.meter.named_units, 1);
    ck_assert_int_eq(meter_of("plain")->verdicts->count, 1);
    fake_stop();
}
