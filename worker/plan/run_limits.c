#include "worker/plan/run_limits.h"

#include <math.h>

#include "worker/plan/container.h"

static void tighten(struct limits *stated, enum limit limit, double amount)
{
    if (amount > 0 && (stated->amount[limit] <= 0 || amount < stated->amount[limit]))
        stated->amount[limit] = amount;
}

struct limits run_limits(const struct request *request, const struct unit *unit,
                         const struct policy *policy, int64_t budget_mb)
{
    struct limits stated = unit ? unit->limits : (struct limits){ 0 };
    const struct json *container = container_of(unit, policy);
    tighten(&stated, LIMIT_MEMORY_MB, floor(json_double(json_get(container, "memory"), 0) / MIB));
    tighten(&stated, LIMIT_CPU_CORES, json_double(json_get(container, "cpus"), 0));

    struct limits limits = limits_resolve(&stated, &request->limits, &policy->ceilings);
    if (stated.amount[LIMIT_MEMORY_MB] <= 0 && request->limits.amount[LIMIT_MEMORY_MB] <= 0)
        tighten(&limits, LIMIT_MEMORY_MB, (double)budget_mb);
    return limits;
}
