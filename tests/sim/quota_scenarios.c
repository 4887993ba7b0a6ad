/* The scenarios of `concurrency` and `throttle`. None of their faults excuses an exceeded quota. */
#include "tests/sim/chance.h"
#include "tests/sim/quotas.h"
#include "tests/sim/setup.h"
#include "tests/sim/staging.h"
#include "tests/sim/trace.h"

#define BACKLOG_US (8 * SECONDS) /* Three workers have shared the partitions by then. */
#define TURN_RUN_US (100 * MILLISECONDS)
#define TURN_RUNS 150

static void use_three_workers(int lease_seconds)
{
    use_fleet(3);
    setup.partitions = 6;
    setup.lease_seconds = lease_seconds;
    quotas.excuses_nothing = true;
}

static void add_runs(int count, enum job_kind kind, int64_t duration_us, int64_t by_us)
{
    add_jobs(count, (struct job){ kind, .send_us = BACKLOG_US, .duration_us = duration_us,
                                  .expected = { SUCCEEDED, ANY_NUMBER, ANY_NUMBER, by_us } });
}

/* Runs that have their places wait for their `started` records, for many windows and at times for
 * longer than a lease. When Kafka answers, they must not all start together with their successors.
 */
void prepare_throttle_slow_kafka(void)
{
    use_three_workers(CHANCE_PICK(3, 30));
    quotas.unit_throttle = (struct sim_quota){ 5, .window_ms = 500, .startup_ms = 200 };
    add_runs(60, JOB_CHARGE, 20 * MILLISECONDS, 30 * SECONDS);
    fault_plan((struct fault){ FAULT_TOPIC_STALLS, BACKLOG_US + SECONDS, 6 * SECONDS,
                               .topic = FLEET ".audit" });
}

/* The only place is held for several leases, and then its holder dies. */
void prepare_quota_holder_dies(void)
{
    use_three_workers(3);
    quotas.unit_concurrency.limit = 1;
    const struct job *holder = job_add((struct job){ JOB_CHARGE, .send_us = BACKLOG_US - SECONDS,
                                                     .duration_us = 60 * SECONDS,
                                                     .expected = { "worker_lost", .starts = 1 } });
    add_runs(20, JOB_CHARGE, 10 * MILLISECONDS, 40 * SECONDS);
    fault_plan((struct fault){ FAULT_CRASH, 20 * SECONDS, .target = holder });
}

/* Redis loses the places of runs that go on, and the starts of the last window. */
void prepare_quota_redis_loss(void)
{
    use_three_workers(30);
    quotas.unit_concurrency.limit = 4;
    quotas.unit_throttle = (struct sim_quota){ 5, .window_ms = 4000, .startup_ms = 500 };
    add_runs(24, JOB_PURE, chance_scaled(100 * MILLISECONDS, 15 * SECONDS), 130 * SECONDS);
    fault_plan((struct fault){ (enum fault_kind)CHANCE_PICK(
                                   FAULT_REDIS_FAILOVER, FAULT_REDIS_ROLLBACK, FAULT_REDIS_EMPTIED),
                               BACKLOG_US + chance_between(SECONDS, 8 * SECONDS), 8 * SECONDS,
                               .hits_all = true });
}

/* Three workers share one place, which stands empty for less than half of the time. */
void prepare_quota_turns(void)
{
    use_three_workers(30);
    quotas.unit_concurrency.limit = 1;
    add_runs(TURN_RUNS, JOB_PURE, TURN_RUN_US, BACKLOG_US + TURN_RUNS * TURN_RUN_US * 3 / 2);
}

/* A worker that still has a run to start waits for no more than a few runs of the others. */
void verify_quota_turns(void)
{
    for (int i = 0; i < job_count(); i++) {
        const struct job *job = job_at(i);
        int64_t since_us = BACKLOG_US;
        for (int k = 0; k < job_count(); k++) {
            int64_t other_us = job_at(k)->first_started_us;
            if (job_at(k)->runner == job->runner && other_us < job->first_started_us &&
                other_us > since_us)
                since_us = other_us;
        }
        if (job->first_started_us - since_us > 15 * TURN_RUN_US)
            fail("turns are unfair: %s has waited %d ms for a place, to start %s",
                 job->runner->name, (int)((job->first_started_us - since_us) / MILLISECONDS),
                 job->id);
    }
}

/* Two tenants share a unit's limit. One has a backlog of half a minute on every worker, and the
 * other's runs each wait for a few turns only. */
void prepare_quota_tenants(void)
{
    use_three_workers(30);
    if (chance_percent(50))
        quotas.unit_concurrency.limit = 1;
    else
        quotas.unit_throttle = (struct sim_quota){ 2, .window_ms = 100, .startup_ms = 200 };
    add_runs(300, JOB_PURE, TURN_RUN_US, 70 * SECONDS);
    for (int i = 1; i <= 10; i++) {
        int64_t send_us = BACKLOG_US + 2 * SECONDS * i;
        add_jobs(1,
                 (struct job){ JOB_PURE, ROUTE_SHOP, .send_us = send_us, .duration_us = TURN_RUN_US,
                               .expected = { SUCCEEDED, 1, .by_us = send_us + 2 * SECONDS } });
    }
}
