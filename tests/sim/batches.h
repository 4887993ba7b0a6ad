/* Units with `batch`: which units a seed gives one, how such a unit answers, the checks on batches,
 * and their scenarios. */
#pragma once

#include "tests/sim/job.h"
#include "worker/plan/plan.h"

/* One execution for several jobs, or for one, as the world sees it. */
struct sim_batch {
    int size;
    struct job **jobs;
    int64_t *numbers; /* Of their attempts, as the unit is told. */
    struct attempt **attempts;
    const struct job **latest_before; /* Of each job's lane. */
    int64_t duration_us;
    bool has_failed; /* As a whole, or it was killed. */
};

/* Without this call, no unit takes batches. */
void batches_choose(void);
void batches_add_to_manifest(struct json *manifest);
bool job_is_batched(const struct job *job);

/* NULL unless the plan is that of a batch. */
struct sim_batch *sim_batch_read(const struct plan *plan);
/* Call it for each job in turn, before the checks on its start. */
void sim_batch_add_attempt(struct sim_batch *batch, int index, struct attempt *attempt);
/* Gives what the unit answers, for the caller to free, or NULL if it exits with 1. */
char *sim_batch_answer(struct sim_batch *batch);
void sim_batch_note_failure(struct sim_batch *batch);
/* Whether the attempt is in a batch that has a job which nobody had cancelled by `time_us`. */
bool attempt_serves_others(const struct attempt *attempt, int64_t time_us);

/* Checks what a result says of its batch. Gives NULL if it names none. */
struct attempt *check_place_in_batch(const struct json *result);

void prepare_batch_faults(void);
void prepare_full_batches(void);
void verify_full_batches(void);
void prepare_batch_waits(void);
void prepare_halving(void);
void verify_halving(void);
void prepare_guarded_batch_fails(void);
void prepare_key_waits_for_owner(void);
void prepare_batches_without_redis(void);
void prepare_cancel_in_batch(void);
void prepare_batch_kills_workers(void);
void prepare_batches_share(void);
