/* The way in which a worker gives partitions up, be it some in a rebalance or all at its end. Time
 * is an argument.
 *
 * Each phase ends when it has nothing left to wait for, or when its patience is over. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum drain_phase {
    DRAIN_NONE,
    DRAIN_RUNS,    /* Nothing new starts, and runs go on. */
    DRAIN_RESULTS, /* Runs are stopped, and results that are on their way arrive. */
    DRAIN_NOTES,   /* What is finished is written down for the next owner. */
    DRAIN_OVER,
};

struct drain {
    int64_t patience_ms[DRAIN_OVER]; /* The caller's to set. */
    enum drain_phase phase;
    int64_t ends_ms;
};

/* What each phase would wait for. */
struct drain_load {
    size_t left[DRAIN_OVER];
};

void drain_begin(struct drain *drain, int64_t now_ms);
/* Begins the patience of the present phase anew. */
void drain_extend(struct drain *drain, int64_t now_ms);
/* Ends the patience of the present phase. */
void drain_hurry(struct drain *drain);
/* Enters the next phase, and says so, if this one has ended. The caller then does what the new
 * phase begins with, and asks again. */
bool drain_step(struct drain *drain, const struct drain_load *load, int64_t now_ms);
