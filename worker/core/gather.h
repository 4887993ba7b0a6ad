/* Which runs share a batch, and when a batch has waited long enough for more.
 *
 * A run joins the open batch of its terms, which are all that must be the same for two runs to
 * share a sandbox. It gives back the slot that was promised to it, so the next record begins.
 *
 * A batch is due when it is full, or `wait_ms` after its first request has reached the worker.
 * Under a backlog that moment is long past, so a batch also waits for the records that lack only
 * their turn to begin. A batch that is due stays open until it has its slot. */
#pragma once

#include "shared/base/list.h"
#include "shared/base/map.h"
#include "worker/core/step.h"

/* No record of a topic begins while so many of its runs are in batches, or publish their results.
 */
#define TOPIC_BATCHED_RUNS_MAX 20000
/* Beyond so many open batches, a request with yet other terms waits for no others. */
#define OPEN_BATCHES_MAX 256

struct batch;
struct engine;

/* The engine's. Zeroed, it has none. */
struct batches {
    struct list all;
    struct map gathering; /* By terms. */
    struct list open;     /* The same gatherings. */
};

/* Whether the run is for a unit with `batch`, and could share a sandbox. */
bool gather_suits(const struct run *run);
/* For such a run, once it has its unit's files and its places in quotas. */
run_step gather_join;
/* Call it when more records may have come, or slots have been given out. */
void gather_review(struct engine *engine);

/* The rest is for batch.c. */

/* Takes the next records of the members' keys ahead of their turns; see key_chain.h. */
void gather_followers(struct batch *batch);
/* If the batch is not due, its task is posted when it may be. */
bool gather_is_due(struct batch *batch);
/* Lets no more runs join. */
void gather_close(struct batch *batch);
void gather_note_leaving(struct run *run);
void gather_done(struct run *run);
