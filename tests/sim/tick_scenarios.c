#include "tests/sim/tick_scenarios.h"

#include "tests/sim/chance.h"
#include "tests/sim/staging.h"
#include "tests/sim/ticks.h"
#include "tests/sim/trace.h"

/* Of the ticks at 7, 14, 21 and 28 s, every second one comes while the last still runs. */
void prepare_calm_ticks(void)
{
    use_fleet(3);
    ticks_add_schedule(
        (struct sim_schedule){ 7, "skip", "latest", JOB_PURE, .duration_us = 10 * SECONDS });
}

void verify_calm_ticks(void)
{
    if (ticks_count_started() != 2 || ticks_count_skipped("overlap") != 2)
        fail("schedules: %d ticks have started and %d are skipped, and not two of each",
             ticks_count_started(), ticks_count_skipped("overlap"));
}

/* Twice, the worker in charge is struck in the middle of a decision. Then Redis loses all. */
void prepare_ticker_struck(void)
{
    use_fleet(3);
    ticks_add_schedule((struct sim_schedule){ 1, chance_percent(50) ? "queue" : "allow", "all",
                                              JOB_PURE, .duration_us = 5 * MILLISECONDS });
    for (int64_t at_us = 4 * SECONDS; at_us < 20 * SECONDS; at_us += 12 * SECONDS) {
        struct fault fault = { .duration_us = 10 * SECONDS, .awaits = MOMENT_TICK_STEP };
        fault.kind = (enum fault_kind)CHANCE_PICK(FAULT_CRASH, FAULT_FREEZE, FAULT_KAFKA_AWAY);
        fault.at_us = at_us + chance_scaled(1, 100 * MILLISECONDS);
        fault_plan(fault);
    }
    strike(FAULT_REDIS_EMPTIED, NULL, (int)chance_between(5, 28), 0);
}

void verify_no_tick_skipped(void)
{
    if (ticks_count_started() < 20 || ticks_count_skipped("missed") > 0)
        fail("schedules: only %d ticks have started", ticks_count_started());
}

/* The tick at 7 s runs. The worker misses those at 14, 21 and 28 s, and makes up the last. */
void prepare_ticks_in_outage(void)
{
    use_fleet(1);
    ticks_add_schedule((struct sim_schedule){ 7, "skip", "latest", JOB_CHARGE,
                                              .duration_us = CHANCE_PICK(1, 60) * SECONDS });
    strike(FAULT_FREEZE, NULL, 10, 90);
}

void verify_latest_made_up(void)
{
    if (ticks_count_started() != 2 || ticks_count_skipped("missed") != 2)
        fail("schedules: %d ticks have started and %d are missed, and not two of each",
             ticks_count_started(), ticks_count_skipped("missed"));
}
