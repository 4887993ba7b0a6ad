/* The limits that a run gets. */
#pragma once

#include "shared/policy/policy.h"
#include "shared/unit/unit.h"

/* As limits_resolve(), where a container's `memory` and `cpus` count as stated by the unit. A run
 * for which nobody states memory_mb gets no more than the worker's `budget_mb`. `unit` may be NULL.
 */
struct limits run_limits(const struct request *request, const struct unit *unit,
                         const struct policy *policy, int64_t budget_mb);
