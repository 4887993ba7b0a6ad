/* The one place that decides when a run begins, and which run gets a slot.
 *
 * A record leaves the window when a slot is free for it. Its run is admitted first, and only then
 * asks for the slot, so the scheduler knows the run's tenant and limits. Slots go out in the order
 * of asking.
 *
 * A guarded run needs a claim in Redis and a record in Kafka before it may start, which takes
 * longer than a short run does. So under a backlog of short runs, a guarded run may claim early: it
 * leaves the free slot to the next record, and asks for a slot once Kafka has answered. */
#pragma once

#include "shared/record/limits.h"
#include "worker/loop/task.h"

/* Early claims are limited to the number of short runs that have ended in the last span, so that
 * each should get its slot within the next. A short run is one that takes less than a span. */
#define EARLY_SPAN_MS 100
#define EARLY_CLAIMS_MAX 128

struct engine;
struct run;

/* What a run wants a slot for. */
struct slot_demand {
    const char *tenant;
    struct limits limits;
};

/* What the scheduler keeps in each run. */
struct scheduling {
    struct link link; /* In one of the scheduler's lists, or in none while the run needs no slot. */
    struct slot_demand demand;
};

struct scheduler {
    struct task task;
    struct list suspects;   /* Runs that wait for their turn to be `suspect`. */
    struct list restarting; /* Runs that wait to be admitted again, as after a retry's delay. */
    struct list preparing;  /* Runs that are on their way to a free slot. */
    struct list claiming;   /* Runs that claim early. */
    struct list queue;      /* Runs that have asked for a slot. */
    struct list holding;    /* Runs that have a slot. */
    struct run *suspect;    /* The one active run whose record may have killed a worker. */

    int64_t span;               /* The number of the span in which the last short run ended. */
    size_t ends, previous_ends; /* Of short runs: in that span, and in the one before it. */
};

void scheduler_init(struct scheduler *scheduler);
/* Whether so many results wait for Kafka that no run should begin. */
bool scheduler_is_congested(const struct engine *engine);
/* The slots that no run has, or is on its way to. */
size_t scheduler_count_free_slots(const struct engine *engine);

/* Counts a new run as preparing. */
void scheduler_add(struct run *run);
/* True if the run may be admitted now. Otherwise it queues, and its task is posted in its turn. */
bool scheduler_ask_to_begin(struct run *run);
/* Call it when the run is admitted, before it asks for a slot. */
void scheduler_set_demand(struct run *run, struct slot_demand demand);
/* True if the run may claim its receipt now, and ask for its slot afterwards. */
bool scheduler_ask_to_claim_early(struct run *run);
/* Queues the run, whose task is posted in its turn. Gives false if that is not at once. */
bool scheduler_ask_for_slot(struct run *run);
/* Takes a run that has resumed before its turn out of the queue. */
void scheduler_stop_waiting(struct run *run);
/* Frees the run's slot, or its place on the way to one. */
void scheduler_remove(struct run *run);
/* Call it when a sandbox has ended. */
void scheduler_count_end(struct engine *engine, int64_t took_ms);

/* Whether the run has a slot, or is on its way to one. */
bool scheduler_is_active(const struct run *run);
bool run_has_slot(const struct run *run);
bool run_claims_early(const struct run *run);
