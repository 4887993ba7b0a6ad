#include "tests/sim/staging.h"

#include "tests/sim/setup.h"

void add_jobs(int count, struct job job)
{
    while (count-- > 0)
        job_add(job);
}

void use_fleet(int workers)
{
    setup.workers = workers;
    setup.partitions = 1;
    setup.slots = 8;
    setup.window = 1024;
    setup.lease_seconds = 3;
    setup.drain_seconds = -1;
    setup.session_us = 6 * SECONDS;
}

struct job *add_run(enum job_kind kind, int key, int seconds, struct expectation expected)
{
    return job_add((struct job){ kind, .key = key, .send_us = SEND_US,
                                 .duration_us = seconds * SECONDS, .expected = expected });
}

void add_quick_runs(int count, int sent_seconds, int answered_seconds)
{
    add_jobs(count,
             (struct job){ JOB_PURE, .send_us = sent_seconds * SECONDS,
                           .duration_us = 5 * MILLISECONDS,
                           .expected = { SUCCEEDED, 1, .by_us = answered_seconds * SECONDS } });
}

void strike(enum fault_kind kind, const struct job *target, int at_seconds, int for_seconds)
{
    fault_plan((struct fault){ kind, at_seconds * SECONDS, for_seconds * SECONDS,
                               .hits_all = !target, .target = target });
}
