/* A generation is what a worker has read of its config: at its start, or in one reload. The engine
 * has one current generation, and an older one lives until the last run or build lets go of it.
 *
 * Only the loop's thread holds and releases a generation. Any thread may read the policies, the
 * variables, the vault and each unit of a generation that is held. */
#pragma once

#include "shared/policy/policy.h"
#include "shared/schedule/schedule.h"
#include "shared/unit/catalog.h"

struct schema_registry;
struct vault;

struct generation {
    struct policies policies;
    struct schedules schedules;
    struct catalog catalog;
    struct strings variables; /* Those of the worker's own that some policy grants. */
    const struct vault *vault;
    struct schema_registry *schema_registry; /* With its login. NULL if there is none. */

    size_t holders;
    void (*free)(struct generation *generation);
};

static inline struct generation *generation_hold(struct generation *generation)
{
    generation->holders++;
    return generation;
}

/* Accepts NULL. */
static inline void generation_release(struct generation *generation)
{
    if (generation && --generation->holders == 0)
        generation->free(generation);
}
