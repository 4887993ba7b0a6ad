/* The fourth stage: runs the plan in a sandbox, and stores the files that come out. */
#pragma once

#include "worker/core/ports.h"
#include "worker/core/step.h"
#include "worker/plan/verdict.h"

struct attempt {
    struct execution execution;
    int64_t started_ms;
    bool was_executed;
    bool was_cut_short; /* By a cancellation. */

    struct json *result; /* For a run that moves files: its verdict and its files, once stored. */
    bool may_retry;      /* Storing those is tried again if the blob store is away. */
    bool is_stranded;    /* The run waits for the blob store, and has left its slot to others. */
};

/* For a run that has its slot, and that its receipt lets start. Leads to conclude_begin(). */
run_step execute_begin;
/* Kills the run's sandbox, if it has one. */
void execute_stop(struct run *run);
/* Frees the outcome. What the run has done stays known. */
void execute_release(struct run *run);
void execute_done(struct run *run);

enum progress execute_progress(const struct run *run);
/* Hands `result` over. */
struct json *execute_take_result(struct run *run);
