#include "tests/support/test.h"
#include "tests/worker/core/fake_ports.h"
#include "worker/core/line.h"
#include "worker/core/run.h"
#include "worker/stdio/memory_limiter.h"

#define ANN "\"input\":{\"customer\":\"ann\"}"
#define BOB "\"input\":{\"customer\":\"bob\"}"

/* `quotas` are members of the topic's policy. */
static void start(size_t slots, const char *quotas)
{
    fake_start(slots);
    fake.engine.limiter = limiter_new_in_memory(&fake.engine);
    AUTO_JSON struct json *stated = test_json(quotas);
    JSON_FOR_EACH(quota, stated)
        json_put(fake.engine.generation->policies.items[0].document, json_key(quota),
                 json_copy(quota));
}

static void stop(void)
{
    struct limiter *limiter = fake.engine.limiter;
    fake_stop();
    limiter->free(limiter);
}

/* How long it takes from now until the effect shows. */
static int64_t time_until(const char *effect)
{
    int64_t began_ms = fake.now_ms;
    for (fake_run_for(0); fake_find(effect) < 0; fake_run_for(1))
        ck_assert_int_lt(fake.now_ms - began_ms, 200000);
    return fake.now_ms - began_ms;
}

static const struct {
    const char *quotas;
    int duration_ms, next_start_ms;
} spacings[] = {
    { "{`concurrency`:{`limit`:1}}", 300, 300 },
    { "{`concurrency`:{`limit`:1}}", 100000, 100000 }, /* For several leases. */
    { "{`throttle`:{`limit`:1,`seconds`:1}}", 300, 1300 },
    { "{`throttle`:{`limit`:1,`seconds`:1}}", 9000, 3000 },
    { "{`throttle`:{`limit`:1,`seconds`:60}}", 9000, 62000 },
    { "{`throttle`:{`limit`:1,`seconds`:1,`startup_seconds`:0.1}}", 9000, 1100 },
    { "{`throttle`:{`limit`:1,`seconds`:1},`concurrency`:{`limit`:1}}", 9000, 9000 },
};

TEST_ROWS(the_next_run_starts_as_soon_as_that_is_safe, spacings)
{
    start(4, row->quotas);
    fake_send("a", "plain", "", row->duration_ms, "");
    fake_send("b", "plain", "", 0, "");
    int64_t start_ms = time_until("b:execute");
    ck_assert_int_ge(start_ms, row->next_start_ms);
    ck_assert_int_le(start_ms, row->next_start_ms + 2);
    fake_run_for(200000);
    stop();
}

TEST(a_run_that_waits_has_no_slot_and_no_claim_and_holds_back_no_other_key)
{
    start(1, "{`throttle`:{`limit`:1,`seconds`:10,`key_from`:`/customer`}}");
    fake_send("a", "charge", "", 0, ANN);
    fake_send("b", "charge", "", 0, ANN);
    fake_send("c", "charge", "", 0, ANN);
    fake_send("d", "charge", "", 0, BOB);
    ck_assert_int_lt(time_until("d:succeeded"), 100);
    ck_assert_int_lt(fake_find("b:claim"), 0);
    LIST_FOR_EACH(run, &fake.engine.runs, struct run, in_engine)
        ck_assert(run->wait == WAIT_THROTTLE || run->wait == WAIT_KAFKA);
    time_until("b:execute");
    ck_assert_int_ge(time_until("c:execute"), 10000);
    fake_run_for(100);
    stop();
}

TEST(a_run_that_does_not_start_gives_its_place_back)
{
    start(1, "{`throttle`:{`limit`:1,`seconds`:60}}");
    fake.answers[fake.answer_count++] = ANSWER_ABSENT;
    fake.answers[fake.answer_count++] = ANSWER_CONFLICT;
    fake_send("a", "charge", "", 0, "");
    fake_send("b", "plain", "", 0, "");
    ck_assert_int_lt(time_until("b:succeeded"), 100);
    ck_assert_int_ge(fake_find("a:rejected"), 0);
    stop();
}

TEST(a_run_that_waits_for_its_receipt_leaves_its_place_to_others)
{
    start(2, "{`concurrency`:{`limit`:1}}");
    fake.answers[fake.answer_count++] = ANSWER_ABSENT;
    fake.answers[fake.answer_count++] = ANSWER_UNAVAILABLE;
    fake_send("a", "charge", "", 0, "");
    fake_run_for(1);
    fake_send("b", "charge", "", 2000, "");
    ck_assert_int_lt(time_until("b:claim"), 10);
    time_until("a:succeeded");
    ck_assert_uint_eq(fake.most_running, 1);
    stop();
}

TEST(the_window_counts_from_the_start_however_slow_kafka_is)
{
    start(2, "{`throttle`:{`limit`:1,`seconds`:1}}");
    fake.ack_ms = 25000;
    fake_send("a", "charge", "", 0, "");
    fake_run_for(10);
    fake_send("b", "plain", "", 0, "");
    time_until("a:execute");
    ck_assert_int_ge(time_until("b:execute"), 1000);
    ck_assert_int_lt(fake_find("a:released"), 0);
    fake_run_for(100000);
    stop();
}

TEST(a_reload_that_lifts_the_limit_lets_the_waiting_runs_go)
{
    start(1, "{`throttle`:{`limit`:1,`seconds`:3600}}");
    fake_send("a", "plain", "", 0, "");
    fake_send("b", "plain", "", 0, "");
    fake_send("c", "plain", "", 0, "");
    fake_run_for(1000);
    ck_assert_int_lt(fake_find("b:execute"), 0);
    fake_reload(SETTING_ALLOW, "unit");
    ck_assert_int_le(time_until("c:succeeded"), 5000);
    stop();
}

TEST(a_run_whose_deadline_passes_while_it_waits_is_rejected)
{
    start(1, "{`throttle`:{`limit`:1,`seconds`:60}}");
    fake_send("a", "plain", "", 0, "");
    fake_send("b", "plain", "", 0, "\"deadline\":\"1970-01-01T00:16:50Z\"");
    ck_assert_int_le(time_until("b:rejected"), 16000);
    stop();
}

/* Beside a crowd. Each topic is a tenant's: "keys" has a throttle that no key passes twice, and
 * "single" runs one request at a time. */

static void start_two_tenants(void)
{
    start(4, "{}");
    fake.engine.window.parks = true;
    fake_reload(SETTING_TOPICS,
                "{\"keys\":{\"tenant\":\"keys\",\"results_topic\":\"out\","
                "\"throttle\":{\"limit\":1,\"seconds\":3600,\"key_from\":\"/key\"}},"
                "\"single\":{\"tenant\":\"single\",\"results_topic\":\"out\","
                "\"concurrency\":{\"limit\":1}}}");
}

/* The second request of each key waits, in a line of its own. */
static void send_crowd_of_keys(void)
{
    fake.partition = window_add(&fake.engine.window, "keys", 0, 0);
    for (int i = 0; i < 2 * 1500; i++) {
        AUTO_FREE char *input = string_format("\"input\":{\"key\":%d}", i / 2);
        fake_send("crowd", "plain", "", 0, input);
    }
    fake_run_for(100);
    ck_assert_uint_eq(fake.engine.window.lines.count, 1500);
}

static void send_to_single(int count, int duration_ms)
{
    fake.partition = window_add(&fake.engine.window, "single", 0, 0);
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *id = string_format("s%d", i);
        fake_send(id, "plain", "", duration_ms, "");
    }
}

TEST(the_waiting_keys_of_one_tenant_do_not_slow_the_limit_of_another)
{
    start_two_tenants();
    send_crowd_of_keys();
    send_to_single(10, 10);
    ck_assert_int_le(time_until("s9:succeeded"), 150);
    stop();
}

/* Otherwise each parked record would cost a fetch of its own. */
TEST(a_line_moves_up_in_batches_beside_the_crowd_of_another_tenant)
{
    start_two_tenants();
    send_crowd_of_keys();
    send_to_single(200, 10);
    time_until("s100:execute");
    ck_assert_uint_ge(fake.partition->held[CHARGE_WAITING].tickets, LINE_FRONT_MAX / 2 - 1);
    stop();
}

TEST(a_line_moves_up_in_batches_beside_requests_that_wait_for_a_time)
{
    start(4, "{`concurrency`:{`limit`:1}}");
    fake.engine.window.parks = true;
    for (int i = 0; i < 600; i++)
        fake_send("later", "plain", "", 0, "\"not_before\":\"1970-01-02T00:00:00Z\"");
    for (int i = 0; i < 200; i++)
        fake_send(i == 100 ? "middle" : "other", "plain", "", 10, "");
    time_until("middle:execute");
    size_t in_line = 0;
    LIST_FOR_EACH(run, &fake.engine.runs, struct run, in_engine)
        in_line += run->wait == WAIT_CONCURRENCY;
    ck_assert_uint_ge(in_line, LINE_FRONT_MAX / 2 - 1);
    fake_run_for(2000);
    stop();
}

/* Units whose build is checked before each attempt, as an image is. */

static struct list checks;
static struct task checks_done;

static void answer_checks(struct task *task)
{
    (void)task;
    for (struct tree_request *wanted; (wanted = LIST_POP(&checks, struct tree_request, link));) {
        wanted->is_answered = true;
        engine_post(&fake.engine, wanted->done);
    }
}

static void ask_for_check(struct environments *environments, struct tree_request *wanted)
{
    (void)environments;
    list_append(&checks, &wanted->link);
    if (!task_is_waiting(&checks_done))
        engine_post_after(&fake.engine, &checks_done, 5);
}

static void drop_check(struct tree_request *wanted)
{
    link_remove(&wanted->link);
}

static void check_each_build(void)
{
    static struct ports ports;
    ports = *fake.engine.ports;
    ports.units.request_tree = ask_for_check;
    ports.units.release_tree = drop_check;
    fake.engine.ports = &ports;
    checks_done.run = answer_checks;
}

TEST(a_new_key_gets_its_build_although_a_crowd_has_all_the_room_to_wait)
{
    start_two_tenants();
    send_crowd_of_keys();
    check_each_build();
    fake_send("new", "plain", "", 0, "\"input\":{\"key\":\"new\"}");
    ck_assert_int_le(time_until("new:succeeded"), 50);
    stop();
}

static void (*call_at_once)(struct limiter *limiter, const struct limiter_request *request,
                            struct limiter_reply *reply, struct task *done);

static void call_slowly(struct limiter *limiter, const struct limiter_request *request,
                        struct limiter_reply *reply, struct task *done)
{
    call_at_once(limiter, request, reply, done);
    engine_post_after(&fake.engine, done, 1);
}

TEST(a_run_keeps_its_turn_while_its_build_is_checked)
{
    start(4, "{`concurrency`:{`limit`:1}}");
    check_each_build();
    call_at_once = fake.engine.limiter->call;
    fake.engine.limiter->call = call_slowly;
    for (char id[] = "a"; *id <= 'z'; ++*id) {
        fake_send(id, "plain", "", 100, "");
        fake_run_for(10);
    }
    fake_run_for(5000);
    for (char earlier[] = "a:execute", later[] = "b:execute"; *later <= 'z'; ++*earlier, ++*later)
        ck_assert_int_lt(fake_find(earlier), fake_find(later));
    stop();
}
