/* The one place that decides when a run begins, and which run gets a slot.
 *
 * A run begins without a slot, and asks for one once it is admitted. So the scheduler knows the
 * run's tenant and limits when it grants a slot. Slots go out in the order of asking, and a record
 * leaves the window only when a slot is likely to be there for it.
 *
 * A guarded run needs a claim in Redis and a record in Kafka before it may start, which takes
 * longer than a short run does. Under a backlog of short runs, some may therefore claim early:
 * before they ask for a slot. At most as many do so as short runs have just ended, so none should
 * wait long.
 */
#pragma once

#include "shared/record/limits.h"
#include "worker/loop/task.h"

#define EARLY_CLAIMS_MAX 128
/* A short run takes less than this, and those that have "just ended" are those of such a span. */
#define EARLY_SPAN_MS 100

struct engine;
struct run;

/* What a run wants a slot for. */
struct slot_demand {
    const char *tenant;
    struct limits limits;
};

/* A run's place in the scheduler. */
struct place {
    struct link link; /* In one of the scheduler's lists, or in none while the run needs no slot. */
    struct slot_demand demand;
    bool claims_early;
};

struct scheduler {
    struct task task;
    struct list returning; /* Runs that wait to be admitted again, as after a retry's delay. */
    struct list suspects;  /* Runs that wait for their turn as `suspect`. */
    struct list starting;  /* Runs that are being admitted, or are claiming early. */
    struct list queue;     /* Runs that wait for a slot. */
    struct list holding;   /* Runs that have a slot. */
    struct run *suspect;   /* The one active run whose record may have killed a worker. */

    size_t early_claims;
    int64_t span;               /* The number of the span in which the last short run ended. */
    size_t ends, previous_ends; /* In that span, and in the one before it. */
};

void scheduler_init(struct scheduler *scheduler);
/* Whether so many results wait for Kafka that no run should begin. */
bool scheduler_is_congested(const struct engine *engine);

/* Counts a new run as starting. */
void scheduler_add(struct run *run);
/* True if the run may be admitted now. Otherwise it queues, and its task is posted in its turn. */
bool scheduler_ask_to_begin(struct run *run);
/* Call it when the run is admitted, before it asks for a slot. */
void scheduler_set_demand(struct run *run, struct slot_demand demand);
/* True if the run may claim its receipt now, and ask for its slot afterwards. */
bool scheduler_ask_to_claim_early(struct run *run);
/* Queues the run. Its task is posted in its turn. */
void scheduler_ask_for_slot(struct run *run);
/* Takes a run that has resumed before its turn out of the queue. */
void scheduler_stop_waiting(struct run *run);
/* Frees the run's slot, or its place on the way to one. */
void scheduler_remove(struct run *run);
/* Call it when a sandbox has ended. */
void scheduler_count_end(struct engine *engine, int64_t took_ms);

/* Whether the run has a slot, or is being admitted or claiming. */
bool scheduler_is_active(const struct run *run);
bool run_has_slot(const struct run *run);
