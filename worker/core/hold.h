/* Runs that wait until a fault is mended: those of one bound topic, or those that need the disk.
 *
 * A held run keeps its record, and with that its key and its partition's offset, but no slot, claim
 * or lease. Now and then one run of a hold is tried, from the start. If it gets past the fault, the
 * hold is lifted. While a topic is held, its new runs join the hold without a try of their own.
 * A topic may have routes to several units, and only a run of the unit that failed is a try. */
#pragma once

#include "shared/base/error.h"
#include "worker/core/step.h"
#include "worker/loop/task.h"

/* A hold is in force while it has runs. Others may read the first group of fields. */
struct hold {
    const char *topic; /* NULL for the disk's. */
    size_t runs;       /* Those that wait, and those that are being tried. */
    struct error cause;
    int64_t since_ms; /* On the monotonic clock. */

    struct engine *engine;
    bool is_costly; /* A try fetches, builds, or opens a sandbox, so tries are rarer. */
    /* How long the fault took to show in a sandbox, or -1 if it showed before one was opened. */
    int64_t shows_after_ms;
    uint64_t unit_hash; /* That of the run which met `cause`. */
    int64_t tried_ms;
    struct task review;
};

/* A run's part in a hold. */
struct hold_member {
    struct hold *hold;  /* NULL unless the run waits in one, or is being tried. */
    bool is_kept_back;  /* The run has not met the fault itself. */
    uint64_t unit_hash; /* Of its unit's id and version. 0 in the disk's hold. */
    int64_t since_ms;
};

/* A hold needs no clean-up once its runs are gone. */
void hold_init(struct hold *hold, struct engine *engine, const char *topic);
/* Gives each bound topic of the engine's policies a hold, and tries each hold that is in force.
 * Lifts the holds of topics that are no longer bound. */
void holds_follow_policies(struct engine *engine);
/* Tries one of its runs now. */
void hold_try(struct hold *hold);
/* Tries all its runs that have not met the fault themselves. */
void hold_try_kept_back(struct hold *hold);

/* These two forget the run's attempt, and make the run wait. Without a `cause` it is kept back.
 * They may park the run, which frees it. */
struct next hold_run(struct run *run, struct hold *hold, const struct error *cause);
struct next hold_topic(struct run *run, const struct error *cause);
/* Holds the topic of a run for which hold_note_end() has given true. */
run_step hold_for_sandbox_fault;
void hold_leave(struct run *run);

/* Whether the run's topic is held, and the run is not the one that is being tried. */
bool hold_keeps_back(const struct run *run);
/* Whether a refusal for `cause` holds the run's topic, instead of rejecting the record. */
bool hold_is_due_for(const struct run *run, const struct error *cause);
/* Call it when the run opens its sandbox. */
void hold_note_opening(struct run *run);
/* Call it when the attempt has ended. True if it failed in a way that holds the run's topic. */
bool hold_note_end(struct run *run);
