#include "tests/sim/scenarios.h"

#include "shared/base/text.h"
#include "tests/sim/chance.h"
#include "tests/sim/faults.h"
#include "tests/sim/setup.h"
#include "tests/sim/trace.h"
#include "tests/sim/workload.h"

static void prepare_fleet(void)
{
    workload_choose((int)chance_scaled(50, 1500));
    faults_choose();
}

static void prepare_once(void)
{
    setup.is_once = true;
    workload_choose((int)chance_scaled(20, 500));
}

static void add_jobs(int count, struct job job)
{
    while (count-- > 0)
        job_add(job);
}

/* `once --slots 8` with 32 `true`, 8 `sleep 1.2` and 2 `true`. The last two were claimed ahead of
 * their slots and then waited for over a second, after which they never got their claims again. */
static void prepare_slow_after_quick(void)
{
    setup.is_once = true;
    setup.slots = 8;
    setup.window = 1024;
    add_jobs(32, (struct job){ JOB_EXEC, .duration_us = 2 * MILLISECONDS });
    add_jobs(8, (struct job){ JOB_EXEC, .duration_us = 1200 * MILLISECONDS });
    add_jobs(2, (struct job){ JOB_EXEC, .duration_us = 2 * MILLISECONDS });
}

const struct scenario scenarios[] = {
    { "fleet", prepare_fleet, NULL },
    { "once", prepare_once, NULL },
    { "slow-after-quick", prepare_slow_after_quick, NULL },
    { NULL, NULL, NULL },
};

const struct scenario *scenario_of_seed(uint64_t seed)
{
    return &scenarios[seed % 10 == 0];
}

const struct scenario *scenario_named(const char *name)
{
    const struct scenario *scenario = scenarios;
    while (scenario->name && !text_equal(scenario->name, name))
        scenario++;
    return scenario->name ? scenario : NULL;
}
