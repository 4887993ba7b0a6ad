#include "worker/kafka/pace.h"

#include "tests/support/test.h"

static const struct {
    int64_t queued_ms, seal_ms, result_ms;
} queues[] = {
    { .queued_ms = 0, .seal_ms = 5, .result_ms = 0 },
    { .queued_ms = 6, .seal_ms = 5, .result_ms = 3 },
    { .queued_ms = 100, .seal_ms = 50, .result_ms = 50 },
    { .queued_ms = 60000, .seal_ms = 250, .result_ms = 250 },
};

TEST_ROWS(records_gather_for_longer_as_a_queue_lasts_and_not_after_it, queues)
{
    struct pace pace = { 0 };
    int64_t now_ms = 5000;
    pace_note_queue(&pace, true, now_ms);
    pace_note_queue(&pace, true, now_ms += row->queued_ms);
    ck_assert_int_eq(pace_seal_interval_ms(&pace, false, now_ms), row->seal_ms);
    ck_assert_int_eq(pace_seal_interval_ms(&pace, true, now_ms), 5);
    ck_assert_int_eq(pace_result_interval_ms(&pace, now_ms), row->result_ms);

    pace_note_queue(&pace, false, now_ms);
    ck_assert_int_eq(pace_seal_interval_ms(&pace, false, now_ms), 5);
    ck_assert_int_eq(pace_result_interval_ms(&pace, now_ms), 0);
}
