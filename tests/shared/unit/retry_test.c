#include "shared/unit/retry.h"

#include "tests/support/test.h"

static const struct {
    const char *retry;
    struct setback setback;
    int64_t wait_ms;
} decisions[] = {
    { "null", { "nonzero_exit", 1, INT64_MAX, 0, 0 }, -1 },
    { "{`max_attempts`:3}", { NULL, 1, INT64_MAX, 0, 0 }, -1 },
    { "{`max_attempts`:3}", { "nonzero_exit", 1, INT64_MAX, 0, 0 }, 1000 },
    { "{`max_attempts`:3}", { "timeout", 2, INT64_MAX, UINT32_MAX, 0 }, 1000 },
    { "{`max_attempts`:3}", { "timeout", 3, INT64_MAX, 0, 0 }, -1 },
    { "{`max_attempts`:3}", { "timeout", 1, 1000, 0, 0 }, -1 },
    { "{`max_attempts`:3}", { "cancel_requested", 1, INT64_MAX, 0, 0 }, -1 },
    { "{`max_attempts`:3}", { "worker_lost", 1, INT64_MAX, 0, 0 }, -1 },
    { "{`max_attempts`:3,`on`:[`timeout`]}", { "nonzero_exit", 1, INT64_MAX, 0, 0 }, -1 },
    { "{`max_attempts`:100}", { "timeout", 99, INT64_MAX, 0, 0 }, 60000 },
    { "{`max_attempts`:3,`backoff_seconds`:300}", { "timeout", 2, INT64_MAX, 0, 0 }, 300000 },
    { "{`max_attempts`:3,`final_exit_codes`:[2,65]}", { "nonzero_exit", 1, INT64_MAX, 0, 65 }, -1 },
    { "{`max_attempts`:3,`final_exit_codes`:[`2`]}", { "nonzero_exit", 1, INT64_MAX, 0, 2 }, -1 },
    { "{`max_attempts`:3,`final_exit_codes`:[2]}", { "nonzero_exit", 1, INT64_MAX, 0, 1 }, 1000 },
    { "{`max_attempts`:3,`final_exit_codes`:[2]}", { "timeout", 1, INT64_MAX, 0, 0 }, 1000 },
};

TEST_ROWS(a_failure_is_retried_as_its_unit_says, decisions)
{
    AUTO_JSON struct json *retry = test_json(row->retry);
    ck_assert_int_eq(retry_decide(retry, &row->setback), row->wait_ms);
}

TEST_LOOP(any_run_of_failures_ends_and_its_waits_double_up_to_the_cap, 20, NULL)
{
    uint64_t seed = (uint64_t)_i;
    int64_t attempts = 1 + (int64_t)test_random(&seed, RETRY_ATTEMPTS_MAX);
    int64_t whole_ms = 2000 * (1 + (int64_t)test_random(&seed, 5));
    int64_t cap_ms = 2000 * (1 + (int64_t)test_random(&seed, 500));
    AUTO_JSON struct json *retry = json_new_object();
    json_put_integer(retry, "max_attempts", attempts);
    json_put_integer(retry, "backoff_seconds", whole_ms / 1000);
    json_put_integer(retry, "max_backoff_seconds", cap_ms / 1000);

    for (struct setback setback = { "timeout", 1, INT64_MAX, 0, 0 };; setback.attempt++) {
        setback.chance = (uint32_t)test_random(&seed, UINT32_MAX);
        int64_t wait_ms = retry_decide(retry, &setback);
        if (wait_ms < 0) {
            ck_assert_int_eq(setback.attempt, attempts);
            break;
        }
        whole_ms = whole_ms < cap_ms ? whole_ms : cap_ms;
        ck_assert(wait_ms >= whole_ms / 2 && wait_ms <= whole_ms);
        whole_ms *= 2;
    }
}

TEST(an_unguarded_run_outwaits_a_host_that_is_short_of_memory)
{
    struct setback setback = { "host_out_of_memory", .attempt = 1, .left_ms = INT64_MAX };
    ck_assert_int_eq(retry_after_shortage(&setback), 1000);
    setback.attempt = SHORTAGE_ATTEMPTS_MAX - 1;
    ck_assert_int_eq(retry_after_shortage(&setback), 60000);
    setback.attempt++;
    ck_assert_int_eq(retry_after_shortage(&setback), -1);
}
