#include "worker/core/lead.h"

#include "tests/support/test.h"

static const struct {
    int64_t gap_ms, silence_ms;
    size_t allowed;
} paces[] = {
    { .gap_ms = 1000, .allowed = 0 },
    { .gap_ms = 50, .allowed = 0 },
    { .gap_ms = 10, .allowed = 10 },
    { .gap_ms = 0, .allowed = LEAD_MAX },
    { .gap_ms = 1, .silence_ms = 2 * (int64_t)LEAD_SPAN_MS, .allowed = 0 },
};

TEST_ROWS(as_many_may_be_ahead_as_have_ended_of_late, paces)
{
    struct lead lead = { 0 };
    int64_t now_ms = 5000;
    for (int i = 0; i < 500; i++)
        lead_note_end(&lead, now_ms += row->gap_ms);
    now_ms += row->silence_ms;
    while (lead_has_room(&lead, now_ms))
        lead.ahead++;
    ck_assert_uint_eq(lead.ahead, row->allowed);
    ck_assert_int_eq(lead_is_brisk(&lead, now_ms), row->allowed > 0);
    ck_assert(!lead_runs_low(&lead, now_ms));
    lead.ahead /= 2;
    ck_assert_int_eq(lead_runs_low(&lead, now_ms), row->allowed > 0);
}

TEST(calls_are_gathered_only_with_runs_ahead_and_most_slots_at_work)
{
    ck_assert(lead_can_gather(&(struct lead){ .ahead = 1 }, 6, 8));
    ck_assert(!lead_can_gather(&(struct lead){ .ahead = 1 }, 5, 8));
    ck_assert(!lead_can_gather(&(struct lead){ .ahead = 1 }, 0, 1));
    ck_assert(!lead_can_gather(&(struct lead){ .ahead = 0 }, 7, 8));
}
