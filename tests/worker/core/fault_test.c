#include "worker/core/fault.h"

#include "tests/support/test.h"

static const struct {
    enum error_code code;
    bool is_operators;
} faults[] = {
    { ERR_UNIT_NOT_FOUND, true }, { ERR_SECRET_NOT_ALLOWED, true },
    { ERR_BUILD_FAILED, true },   { ERR_ISOLATION_UNAVAILABLE, true },
    { ERR_NONE, false },          { ERR_INVALID_REQUEST, false },
    { ERR_INPUT_INVALID, false }, { ERR_IDEMPOTENCY_CONFLICT, false },
    { ERR_CANCELLED, false },     { ERR_TOO_MANY_CRASHES, false },
    { ERR_WORKER_LOST, false },   { ERR_NONZERO_EXIT, false },
};

TEST_ROWS(a_fault_that_the_record_can_cause_holds_no_topic, faults)
{
    ck_assert_int_eq(fault_is_operators(row->code), row->is_operators);
}

static const struct {
    int64_t lasted_ms;
    bool is_costly;
    int64_t wait_ms;
} waits[] = {
    { 0, false, 1000 },    { 3600000, false, 2000 }, { 0, true, 1000 },
    { 10000, true, 5000 }, { 3600000, true, 30000 },
};

TEST_ROWS(a_fault_that_lasts_is_tried_less_often, waits)
{
    ck_assert_int_eq(fault_wait_ms(row->lasted_ms, row->is_costly), row->wait_ms);
}
