#include "worker/core/drain.h"

#include "tests/support/test.h"

TEST(nothing_happens_before_a_drain_begins)
{
    struct drain drain = { 0 };
    ck_assert(!drain_step(&drain, &(struct drain_load){ 0 }, INT64_MAX));
}

TEST_LOOP(a_phase_ends_when_it_is_done_hurried_or_out_of_time_and_never_else, 40, NULL)
{
    uint64_t seed = (uint64_t)_i;
    struct drain drain = { 0 };
    struct drain_load load = { 0 };
    for (enum drain_phase phase = DRAIN_RUNS; phase < DRAIN_OVER; phase++) {
        drain.patience_ms[phase] = (int64_t)test_random(&seed, 30);
        load.left[phase] = test_random(&seed, 6);
    }
    drain_begin(&drain, 0);

    int64_t began_ms = 0, now_ms = 0;
    for (enum drain_phase phase = DRAIN_RUNS; phase < DRAIN_OVER;) {
        size_t roll = test_random(&seed, 20);
        if (roll == 0)
            drain_hurry(&drain);
        else if (roll < 6)
            load.left[phase] -= load.left[phase] > 0;
        else
            now_ms++;

        bool is_due =
            roll == 0 || load.left[phase] == 0 || now_ms - began_ms >= drain.patience_ms[phase];
        ck_assert(drain_step(&drain, &load, now_ms) == is_due);
        phase += is_due;
        began_ms = is_due ? now_ms : began_ms;
        ck_assert_int_eq(drain.phase, phase);
    }
    ck_assert(!drain_step(&drain, &load, INT64_MAX));
}
