#include "shared/kafka/patience.h"

#include "tests/support/test.h"

static const struct {
    int64_t limit_ms;
    bool is_outage;
    int64_t waited_ms;
    enum wait_step step;
} tries[] = {
    { KAFKA_PATIENCE_MS, true, 5999, WAIT_TRY_AGAIN },
    { KAFKA_PATIENCE_MS, true, 6000, WAIT_GIVE_UP },
    { KAFKA_NO_LIMIT, true, 2999, WAIT_TRY_AGAIN },
    { KAFKA_NO_LIMIT, true, 86400000, WAIT_LOG_AND_TRY_AGAIN },
    { KAFKA_NO_LIMIT, false, 5999, WAIT_TRY_AGAIN },
    { KAFKA_NO_LIMIT, false, 6000, WAIT_GIVE_UP },
    { 20000, true, 20000, WAIT_GIVE_UP },
};

TEST_ROWS(only_an_outage_gets_the_whole_limit, tries)
{
    struct kafka_wait wait = kafka_wait_begin(100);
    ck_assert_int_eq(kafka_wait_decide(&wait, row->limit_ms, row->is_outage, 100 + row->waited_ms),
                     row->step);
}

TEST(a_long_wait_is_logged_once_a_minute)
{
    struct kafka_wait wait = kafka_wait_begin(0);
    int notices = 0;
    for (int64_t now_ms = 0; now_ms < 180000; now_ms += 100)
        notices += kafka_wait_decide(&wait, KAFKA_NO_LIMIT, true, now_ms) == WAIT_LOG_AND_TRY_AGAIN;
    ck_assert_int_eq(notices, 3);
}

TEST(another_failure_after_an_outage_gets_its_own_time)
{
    struct kafka_wait wait = kafka_wait_begin(0);
    kafka_wait_decide(&wait, KAFKA_NO_LIMIT, true, 20000);
    ck_assert_int_eq(kafka_wait_decide(&wait, KAFKA_NO_LIMIT, false, 25000), WAIT_TRY_AGAIN);
    ck_assert_int_eq(kafka_wait_decide(&wait, KAFKA_NO_LIMIT, false, 26000), WAIT_GIVE_UP);
}

static bool always(void)
{
    return true;
}

TEST(the_limit_holds_only_between_the_first_answer_and_an_interruption)
{
    struct kafka_patience patience = { .limit_ms = KAFKA_NO_LIMIT };
    ck_assert_int_eq(kafka_patience_limit(NULL), KAFKA_PATIENCE_MS);
    ck_assert_int_eq(kafka_patience_limit(&patience), KAFKA_PATIENCE_MS);
    patience.has_connected = true;
    ck_assert_int_eq(kafka_patience_limit(&patience), KAFKA_NO_LIMIT);
    patience.is_interrupted = always;
    ck_assert_int_eq(kafka_patience_limit(&patience), KAFKA_PATIENCE_MS);
}
