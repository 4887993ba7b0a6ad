/* Counts what the unfinished records of a worker wait for, whether or not they have runs. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "worker/core/step.h"

struct engine;
struct partition;

/* What `status`, `top` and the metrics call each wait. NULL for those of a run that is under way.
 */
extern const char *const wait_names[WAIT_COUNT];

/* The records of one partition, or the sum of several. */
struct headcount {
    int64_t waits[WAIT_COUNT]; /* The records that have been read, for each wait that has a name. */
    int64_t busy;              /* Runs that have a slot, or are on their way to one. */
    int64_t unread;            /* Records that are still in Kafka. */
    int64_t oldest_ms;         /* How long the oldest of headcount_unstarted() has waited, or 0. */
};

struct partition_census {
    const struct partition *partition;
    struct headcount count; /* Without `unread`, which only the source knows. */
    enum wait unread_wait;  /* As census_unread_wait() gives it. */
    /* For a deferred partition: the partition that it goes with. Otherwise NULL. */
    const struct partition *carrier;
};

/* It points into the engine, so it lasts only until the engine's next task. */
struct census {
    struct partition_census *partitions;
    size_t partition_count;
    double capacity;    /* How many runs like its present ones the worker can have at once. */
    double run_seconds; /* How long they take, or 0 if no run has ended yet. */
};

/* Takes time for each run, but as a rule none for the records that have no run. */
struct census census_take(const struct engine *engine);
void census_done(struct census *census);

/* What a run is said to wait for, or WAIT_NOTHING while it is under way. */
enum wait census_wait_of(const struct run *run);
/* What keeps all of a partition's records from starting, or WAIT_NOTHING. */
enum wait census_unread_wait(const struct engine *engine, const struct partition *partition);
/* What the partition's records wait for that its ledger has as WAIT_SLOT: its unread wait, or
 * memory while a slot is free and earlier runs of its topic lack memory, or else a slot. */
enum wait census_ready_wait(const struct engine *engine, const struct partition *partition);

void headcount_add(struct headcount *sum, const struct headcount *count);
/* The sum of its `waits`. */
int64_t headcount_waiting(const struct headcount *count);
/* The records that have been read, are due, and have not started. */
int64_t headcount_unstarted(const struct headcount *count);
