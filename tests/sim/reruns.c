#include "tests/sim/reruns.h"

#include "tests/sim/chance.h"
#include "tests/sim/checks.h"
#include "tests/sim/setup.h"
#include "tests/sim/staging.h"
#include "tests/sim/trace.h"

/* Three copies for each outcome, of which the last comes after a worker or Redis has failed. A
 * charge that has failed starts once more, an upsert gets all its attempts again, and a charge that
 * has succeeded is left alone. */
void prepare_reruns(void)
{
    use_fleet(3);
    setup.partitions = 3;
    for (int i = 0; i < 9; i++) {
        struct job job = { i % 3 == 0 ? JOB_UPSERT : JOB_CHARGE, .failures = i % 3 == 2 ? 0 : 100,
                           .send_us = SEND_US, .duration_us = 300 * MILLISECONDS };
        job.repeats = job_add(job);
        job.reopens = job.kind == JOB_UPSERT ? ATTEMPTS_OF_RETRIED_UNITS : 1;
        for (int copies = 0; copies < 3; copies++) {
            job.send_us = (copies < 2 ? 15 : 30) * SECONDS + chance_between(0, SECONDS);
            job_add(job);
        }
    }
    enum fault_kind kind = (enum fault_kind)CHANCE_PICK(FAULT_CRASH, FAULT_DRAIN,
                                                        FAULT_REDIS_EMPTIED, FAULT_REDIS_FAILOVER);
    fault_plan((struct fault){ kind, 15 * SECONDS + chance_between(0, SECONDS), SECONDS,
                               .awaits = (enum moment)CHANCE_PICK(
                                   MOMENT_RUN_STARTS, MOMENT_RUN_ENDS, MOMENT_REPORT_COMES) });
}

/* A start whose worker or receipt was lost may never have reached a sandbox. */
void verify_reruns(void)
{
    for (int i = 0; i < job_count(); i++) {
        const struct job *job = job_at(i);
        int wanted = job->failures > 0 ? 2 * job->reopens : 1;
        if (job->reopens && job->operation->starts != wanted &&
            !operation_has_lost_lease(job->operation))
            fail("the operation of %s has started %d times, and not %d", job->id,
                 job->operation->starts, wanted);
    }
}
