#include "tests/support/test.h"
#include "tests/worker/core/fake_ports.h"
#include "worker/core/run.h"

#define WORK_MS 10

static void ignore_list(struct journal *journal, const struct json *list)
{
    (void)journal, (void)list;
}

static void offload(struct pool *pool, struct chore *chore)
{
    (void)pool;
    chore->work(chore);
    engine_post_after(&fake.engine, chore->done, WORK_MS);
}

static const struct hold *start_with_a_route_to_no_unit(void)
{
    static struct ports ports;
    fake_start(2);
    ports = *fake.engine.ports;
    ports.journal.show_runs = ports.journal.show_waits = ignore_list;
    ports.offload = offload;
    fake.engine.ports = &ports;
    fake.engine.journal = (struct journal *)&ports;

    struct policy *policy = &fake.engine.policies->items[0];
    struct error err;
    json_put_string(policy->document, "start", "latest");
    json_put(policy->document, "routes",
             test_json("[{`when`:{`/bad`:true},`unit`:`missing`},{`unit`:`plain`}]"));
    ASSERT_OK(binding_read(policy->document, &policy->binding, &err));
    holds_follow_policies(&fake.engine);
    return map_get(&fake.engine.topic_holds, slice_of(policy->topic));
}

static void send_with_header(const char *value, size_t header_bytes)
{
    AUTO_FREE char *zeros = memory_zeroed(header_bytes + 1, 1);
    const struct kafka_header header = { "h", { zeros, header_bytes } };
    const struct kafka_record record = {
        fake.partition->topic,    .offset = fake.partition->next_offset,
        .value = slice_of(value), .headers = &header,
        .header_count = 1,
    };
    partition_offer(fake.partition, kafka_record_copy(&record), fake.now_ms * 1000);
    engine_wake(&fake.engine);
}

TEST(a_route_whose_unit_is_missing_holds_nothing_until_a_record_takes_it)
{
    const struct hold *hold = start_with_a_route_to_no_unit();
    send_with_header("{}", 0);
    fake_run_for(1000);
    ck_assert_int_ge(fake_find(":succeeded"), 0);
    ck_assert_uint_eq(hold->runs, 0);
    fake_stop();
}

/* Its large header sends the first record to a thread, so the second meets the fault before it. */
TEST(a_run_of_another_route_does_not_lift_the_hold)
{
    const struct hold *hold = start_with_a_route_to_no_unit();
    send_with_header("{}", HEAVY_BYTES);
    send_with_header("{\"bad\":true}", 0);
    fake_run_for(2 * (int64_t)WORK_MS);
    ck_assert_uint_eq(hold->runs, 2);
    int64_t since_ms = hold->since_ms;
    fake_run_for(MS_PER_HOUR);
    ck_assert_uint_eq(hold->runs, 2);
    ck_assert_int_eq(hold->since_ms, since_ms);
    ck_assert_int_eq(fake_find(":succeeded"), -1);
    fake_stop();
}
