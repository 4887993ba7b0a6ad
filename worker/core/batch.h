/* Runs many requests for a unit with `batch` in one execution.
 *
 * Each request is a run of its own from its admission to its result. A batch is a list of such
 * runs, its members, and goes through these phases:
 *
 *   gathering  Admitted runs join it, and wait without a slot; see gather.h. Once it is due, its
 *              first member is its lead, and gets a slot, a plan and a resident as any run does.
 *   claiming   The batch takes those over, and all members count as having the slot. Each goes
 *              through guard.c, and comes back at execute_begin(), or else leaves the batch.
 *   running    One execution for all, and then a result for each.
 *   ending     The members conclude, and leave.
 *
 * A batch that fails as a whole, and may be repeated, splits into two halves that run one after the
 * other. That is part of one attempt: the members keep their claims and their places in quotas.
 *
 * A request that needs a sandbox of its own is in no batch here. It takes the way of any other run,
 * and only its plan makes it a batch of one. */
#pragma once

#include "worker/core/ports.h"
#include "worker/core/step.h"
#include "worker/plan/verdict.h"

struct engine;

/* A run's, for one attempt. Zeroed, it has been in no batch. */
struct batch_member {
    struct batch *batch; /* NULL unless it is a member now. */
    struct link in_batch, in_tails;
    struct batch_entry entry;
    struct buffer terms; /* All that must be the same for two runs to share a sandbox. */
    bool has_joined;
    bool is_counted; /* Among the runs that its topic has in batches. */
    bool is_ready;   /* It may start, and waits for the other members. */

    /* Once it has been executed. */
    int executions; /* More than one if its batch was halved. */
    size_t batch_size;
    enum progress progress;
    bool has_large_result;
    bool must_repeat; /* It cannot stay for its half, so another attempt follows at once. */
};

enum batch_phase {
    BATCH_GATHERING,
    BATCH_CLAIMING,
    BATCH_RUNNING,
    BATCH_ENDING,
};

/* For batch.c, batch_end.c and gather.c alone. */
struct batch {
    struct engine *engine;
    struct link in_all;
    struct task task; /* Moves the batch on, whatever its phase. */
    enum batch_phase phase;
    struct list members;         /* In the order of their inputs. */
    struct gathering *gathering; /* NULL once no more runs may join. */
    struct run *lead;            /* From the claiming on, the member that has the slot. */
    size_t ready;

    bool is_half;
    bool awaits_turn;   /* It is a second half, and the first has members left. */
    struct batch *next; /* The half that has its turn after this batch. */

    struct plan plan;
    struct secrets secrets;
    struct kept_sandbox *resident;
    bool is_reused;
    struct execution execution;
    struct chore chore;
    struct json **results; /* One for each member. */
    bool has_failed;       /* As a whole. */
};

/* For a member that its receipt lets start. Leads to conclude_begin(), with the run's result. */
run_step batch_await_start;
/* For a run that has left its batch before the start, and would ask for a slot of its own. */
run_step batch_begin_again;
/* Takes the run out of its batch, if it is in one. */
void batch_leave(struct run *run);
/* Kills the execution of the run's batch. Members that have no cause to stop run again. */
void batch_stop(struct run *run);
/* Whether the run is in a batch with another that is not cancelled. */
bool batch_serves_others(const struct run *run);
void batch_member_done(struct run *run);
/* Call it when no run is left. */
void batches_done(struct engine *engine);

/* The rest is for batch_end.c and gather.c. */

struct batch *batch_new(struct engine *engine);
/* Moves the run out of any other batch. The run has to go on to batch_wait(). */
void batch_add_member(struct batch *batch, struct run *run);
run_step batch_wait;
struct run *batch_first(const struct batch *batch);
/* Whether a member that has not started in its present batch must not do so. */
bool batch_must_drop(struct run *run);
/* For such a member. Leads to wherever the run has to go instead. */
run_step batch_drop_out;
/* Call it when the execution has ended. Gives each member its result, or halves the batch. */
void batch_end(struct batch *batch);
/* Gives back the batch's plan, its secrets and its resident. */
void batch_release(struct batch *batch);
