/* The worker's --memory-mb, and the runs and builds that have a part of it. Each counts with its
 * whole `memory_mb`, whatever it really uses.
 *
 * Smaller claims may overtake a claim that waits, for as long as it could not start anyway: while
 * those that came before it leave it no room. From then on it is "due", and those behind it wait
 * until it has started. So a large claim waits for at most two generations of runs. */
#pragma once

#include <stdint.h>

#include "shared/base/error.h"
#include "shared/base/list.h"

/* The memory of one topic's runs. */
struct topic_memory {
    int64_t reserved_mb; /* Others leave this much free, for the topic's reserved slots. */
    int64_t used_mb;
};

/* Its owner sets `mb` and `topic`, and zeroes the rest. */
struct memory_claim {
    int64_t mb;
    struct topic_memory *topic; /* NULL for a build. */
    uint64_t number;            /* When it was granted, or else began to wait; 0 before that. */
    struct link link;
};

/* Its owner sets `total_mb`, and zeroes the rest. Others may read the first two fields. */
struct memory_budget {
    int64_t total_mb, used_mb;
    int64_t reserves_mb, unused_reserves_mb; /* Of all topics. */
    struct list granted;                     /* In the order of their numbers. */
    struct list builds;                      /* Those that wait. They go before all runs. */
    uint64_t last_number;
};

/* Fails with ERR_EXCEEDS_MEMORY_BUDGET if `mb` can never fit. `subject` is "run" or "build". */
int memory_budget_check(const struct memory_budget *budget, const char *subject, int64_t mb,
                        struct error *err);
void memory_budget_reserve(struct memory_budget *budget, struct topic_memory *topic, int64_t mb);

bool memory_budget_fits(const struct memory_budget *budget, const struct memory_claim *claim);
/* Notes that the claim waits, unless it does already. */
void memory_budget_note_wait(struct memory_budget *budget, struct memory_claim *claim);
bool memory_budget_is_due(const struct memory_budget *budget, const struct memory_claim *claim);
/* Whether `claim` can start without making `due` wait longer, as it takes only reserved memory. */
bool memory_budget_spares(const struct memory_budget *budget, const struct memory_claim *claim,
                          const struct memory_claim *due);
void memory_budget_grant(struct memory_budget *budget, struct memory_claim *claim);
/* Gives back what the claim has, or ends its wait. Does nothing to any other claim. */
void memory_budget_release(struct memory_budget *budget, struct memory_claim *claim);

/* True if the build has its memory. Otherwise it waits, and has to ask again. */
bool memory_budget_ask_for_build(struct memory_budget *budget, struct memory_claim *claim);
/* NULL unless the first build that waits is due. */
const struct memory_claim *memory_budget_due_build(const struct memory_budget *budget);
