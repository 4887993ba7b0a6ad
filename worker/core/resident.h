/* Gets a run that has its slot a place to run: one of its unit's residents, or for any other run
 * the memory for a sandbox of its own. A run has its resident only while it has its slot.
 *
 * A run that finds no idle resident of its key waits for the next, whether that is busy or loading.
 * A load belongs to no run. The first starts at once. Another starts when runs have together waited
 * for as long as a load takes, so short bursts make no more residents, and a backlog soon has as
 * many as it has slots. If a load fails and no other resident is left, the runs that wait fail. */
#pragma once

#include "worker/core/sandbox_pool.h"
#include "worker/core/step.h"

/* A run keeps its claim, and its places in quotas, for so long while it waits for a resident. */
#define RESIDENT_PATIENCE_MS 1000
/* A run fails once so many new residents have ended before they took its call. */
#define RESIDENT_LOSSES_MAX 3

/* A run's. */
struct residency {
    struct kept_sandbox *sandbox; /* NULL unless it has a resident. */
    bool is_reused;
    struct capture output, errors; /* Of the load whose failure is the run's refusal. */

    struct resident_group *group; /* NULL unless it waits for a resident. */
    struct link in_group;
    run_step *then;
    bool has_lost_one;
    int new_ones_lost;
};

/* Whether the run may start now. Takes an idle resident if the run needs one. */
bool resident_is_at_hand(struct run *run);
/* For a run that may not. Goes on at `then`, which asks again; the run may have a refusal by then.
 * A run that holds a claim goes on after RESIDENT_PATIENCE_MS at the latest. */
struct next resident_await(struct run *run, run_step *then);
/* Whether the run needs a resident, and none of its key is there or on its way. */
bool resident_needs_first_load(const struct run *run);

/* Makes the execution a call to the run's resident, if it has one. */
void resident_begin_call(struct run *run, struct execution *execution);
/* Call it when the execution is over. False if the resident has ended without taking the call, so
 * that the run has not started, and should get another. */
bool resident_end_call(struct run *run);
/* Puts the run's resident back, or ends its wait for one. */
void resident_release(struct run *run);
void resident_done(struct run *run);

/* Call it after sandbox_pool_done(). */
void residents_done(struct engine *engine);
