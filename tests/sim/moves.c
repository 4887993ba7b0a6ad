#include "tests/sim/moves.h"

#include "tests/sim/chance.h"
#include "tests/sim/setup.h"
#include "tests/sim/staging.h"
#include "tests/sim/trace.h"

#define MOVE_SECOND 5

static const struct expectation once = { SUCCEEDED, .starts = 1 };
static const struct expectation twice = { SUCCEEDED, .starts = 2 };

/* A run of 20 s whose partition moves, and behind it another of its key. */
static struct job *add_moved_run(enum job_kind kind, struct expectation expected)
{
    struct job *moved = add_run(kind, 1, 20, expected);
    add_run(JOB_PURE, 1, 0, once);
    strike(FAULT_REBALANCE, moved, MOVE_SECOND, 0);
    return moved;
}

static enum job_kind either_kind(void)
{
    return chance_percent(50) ? JOB_PURE : JOB_CHARGE;
}

/* The runs finish where they are, and the new owner serves the other keys meanwhile. */
void prepare_partition_moves(void)
{
    const struct expectation in_time = { SUCCEEDED, 1, .by_us = 24 * SECONDS };
    use_fleet(2);
    add_moved_run(JOB_PURE, in_time);
    add_run(JOB_CHARGE, 2, 20, in_time);
    add_run(JOB_PURE, 0, 20, in_time);
    add_quick_runs(1, 3, 4);
    add_quick_runs(5, 6, 8);
}

void prepare_partition_comes_back(void)
{
    use_fleet(2);
    strike(FAULT_REBALANCE, add_moved_run(either_kind(), once), 10, 0);
    add_quick_runs(5, 11, 14);
}

void prepare_partition_moves_on(void)
{
    use_fleet(4);
    const struct job *moved = add_moved_run(either_kind(), once);
    for (int second = 8; second < 30; second += 3)
        strike(FAULT_REBALANCE, moved, second, 0);
}

/* The run starts again once the lease has ended, and the group has settled. */
void prepare_keeper_dies(void)
{
    use_fleet(2);
    const struct expectation again = { SUCCEEDED, 2, .by_us = 40 * SECONDS };
    strike(FAULT_CRASH, add_moved_run(JOB_PURE, again), 10, 0);
}

void prepare_keeper_stops(void)
{
    use_fleet(2);
    strike(FAULT_DRAIN, add_moved_run(either_kind(), once), 10, 0);
}

void prepare_moved_run_cancelled(void)
{
    use_fleet(2);
    const struct expectation cancelled = { "cancel_requested", 1, .by_us = 11 * SECONDS };
    add_moved_run(either_kind(), cancelled)->cancel_us = 10 * SECONDS;
}

/* The attempt that failed on the keeper counts. */
void prepare_moved_run_retried(void)
{
    use_fleet(2);
    const struct expectation spent = { "nonzero_exit", .starts = ATTEMPTS_OF_RETRIED_UNITS };
    add_moved_run(chance_percent(50) ? JOB_PURE_RETRIED : JOB_UPSERT, spent)->failures = 100;
}

/* The keeper kills its run before the owner takes the lease for ended. */
void prepare_keeper_loses_redis(void)
{
    use_fleet(2);
    strike(FAULT_REDIS_AWAY, add_moved_run(JOB_PURE, twice), 10, 30);
}

/* The keeper cannot publish, and must not hold the key for as long as that lasts. */
void prepare_keeper_loses_kafka(void)
{
    use_fleet(2);
    const struct expectation again = { SUCCEEDED, 2, ANY_NUMBER, 110 * SECONDS };
    strike(FAULT_KAFKA_AWAY, add_moved_run(JOB_PURE, again), 10, 200);
}

/* No record can be kept, so the unguarded run starts again. The other keys go on. */
void prepare_move_without_redis(void)
{
    use_fleet(2);
    add_moved_run(JOB_PURE, (struct expectation){ SUCCEEDED, 2, .by_us = 36 * SECONDS });
    strike(FAULT_REDIS_AWAY, NULL, (int)chance_between(4, MOVE_SECOND), 60);
    add_quick_runs(5, 12, 14);
}

/* An outage that is shorter than a lease costs nothing, even if the run ends during it. */
void prepare_moved_run_ends_in_outage(void)
{
    use_fleet(2);
    setup.lease_seconds = 30;
    add_moved_run(JOB_PURE, once);
    strike(FAULT_REDIS_RESTART, NULL, 20, 6);
}

/* A request meets another's claim on its idempotency key, and its worker is frozen and expelled.
 * The claim is given back, so the next owner runs the request, which must not be rejected too. */
void prepare_conflict_with_claim(void)
{
    use_fleet(2);
    fault_plan(
        (struct fault){ FAULT_TOPIC_STALLS, 2 * SECONDS, 6 * SECONDS, .topic = FLEET ".audit" });
    struct job *rival = add_run(JOB_EXEC, 1, 0, (struct expectation){ 0 });
    rival->fate = FATE_NOT_FOUND;
    const struct job *ahead = add_run(JOB_PURE, 2, 1, (struct expectation){ 0 });
    job_add((struct job){ JOB_EXEC, .key = 2, .repeats = rival, .input = 1, .send_us = SEND_US,
                          .expected = { SUCCEEDED, 1, ANY_NUMBER } });
    strike(FAULT_FREEZE, ahead, 5, 20);
}

/* The first of two runs of a key has to be repeated, which must wait for the end of the second. */
static const struct job *add_repeat_and_long_run(enum job_kind kind)
{
    use_fleet(2);
    add_run(JOB_PURE, 1, 1, (struct expectation){ SUCCEEDED, 2, .repeats = 1 });
    strike(FAULT_COMMITS_REFUSED, NULL, 2, 10);
    return add_run(kind, 1, 30, (struct expectation){ SUCCEEDED, 1, .repeats = ANY_NUMBER });
}

void prepare_repeat_behind_kept_run(void)
{
    strike(FAULT_REBALANCE, add_repeat_and_long_run(either_kind()), MOVE_SECOND, 0);
}

/* The worker is expelled, and its guarded run goes on. */
void prepare_repeat_behind_lost_run(void)
{
    strike(FAULT_KAFKA_AWAY, add_repeat_and_long_run(JOB_CHARGE), MOVE_SECOND, 15);
}

/* The record is kept, and then Redis goes away before the new owner has heard of that. */
void prepare_new_owner_without_redis(void)
{
    use_fleet(2);
    setup.lease_seconds = 30;
    add_moved_run(JOB_PURE, (struct expectation){ SUCCEEDED, ANY_NUMBER, .repeats = ANY_NUMBER });
    int64_t at_us = MOVE_SECOND * SECONDS + chance_between(SECONDS / 2, 3 * SECONDS / 2);
    fault_plan((struct fault){ FAULT_REDIS_RESTART, at_us, 5 * SECONDS, .hits_all = true });
}

void verify_no_overlap_was_excused(void)
{
    if (report->tallies[TALLY_OVERLAPS] > 0)
        fail("guarantee 5: two runs of one key have overlapped");
}
