/* One request on its way through the worker. For the files of this folder alone.
 *
 *   admit.c     decodes the record, and checks it against the policy, the unit and its contract
 *   delay.c     puts off a request that is not due yet
 *   element.c   gives each element of a `for_each` list a run, which begins at admit.c
 *   prepare.c   gets the unit's files, the workspace and the secrets, and compiles a plan
 *   guard.c     claims the receipt, or answers from it; and settles it after the conclusion
 *   execute.c   runs the plan in a sandbox, and stores the files that come out
 *   conclude.c  turns the outcome or the refusal into a result, or decides on another attempt
 *   publish.c   sends the audit record, a dead letter if one is due, and the result
 *
 * Between preparing and claiming, throttling.c keeps a run within `concurrency` and `throttle`,
 * and resident.c gets it a resident or the room for a new sandbox. batch.c lets many runs share
 * one slot and one execution.
 *
 * Each stage has a struct of its own. The others read that struct, and change it only through the
 * functions in the stage's header. step.h says how a run moves from one stage to the next. */
#pragma once

#include "shared/record/parent.h"
#include "worker/core/admit.h"
#include "worker/core/batch.h"
#include "worker/core/conclude.h"
#include "worker/core/delay.h"
#include "worker/core/element.h"
#include "worker/core/engine.h"
#include "worker/core/execute.h"
#include "worker/core/guard.h"
#include "worker/core/keep_alive.h"
#include "worker/core/key_chain.h"
#include "worker/core/parking.h"
#include "worker/core/prepare.h"
#include "worker/core/provenance.h"
#include "worker/core/publish.h"
#include "worker/core/resident.h"
#include "worker/core/run_schemas.h"
#include "worker/core/suspect.h"
#include "worker/core/throttling.h"

/* Work on more JSON than this would keep the loop for over a millisecond, so it is offloaded. */
#define HEAVY_BYTES (32 * KIB)

struct run {
    struct engine *engine;
    struct link in_engine;
    struct ticket *ticket;
    struct provenance provenance;
    const struct policy *policy; /* The one that the run is answered under. */
    char *id;                    /* NULL until the record is first decoded. */
    struct parent *parent;       /* NULL unless it runs one element of a list. */
    int64_t received_ms;

    enum wait wait;
    struct task task; /* Whoever ends the wait posts this, and the run goes on at `resume_at`. */
    run_step *resume_at;
    struct chore chore;
    void (*offloaded)(struct run *run);
    int64_t poll_ms; /* The last delay of run_poll_later(). */
    struct appointment appointment;

    struct scheduling scheduling;
    struct hold_member held;
    struct delay delay;
    struct key_chain chain;
    bool is_accused;             /* See suspect.h. */
    bool doubts_schemas;         /* See run_schemas_doubt(). */
    struct json *cancellation;   /* The control record, if an operator has cancelled the run. */
    struct broadcast *broadcast; /* NULL unless the run is live, and has started. */
    int64_t retry_at_ms;         /* 0 unless an attempt has failed. */

    /* The rest belongs to one attempt. */
    struct error refusal;        /* Why it does not start. The one thing that any stage may set. */
    struct run_schemas *schemas; /* NULL unless its topic has the format `registry`. */
    struct admission admission;
    struct preparation preparation;
    struct throttling *throttling; /* NULL unless a quota applies. */
    struct residency residency;
    struct keep_alive keep_alive;
    struct batch_member member;
    struct guard guard;
    struct attempt attempt;
    struct conclusion conclusion;
    struct publication publication;
};

/* Makes a run that owns the ticket, and takes its first steps. */
void run_begin(struct engine *engine, struct ticket *ticket);
/* The same for the next record in the key of `before`, ahead of its turn; see key_chain.h. */
void run_begin_behind(struct run *before, struct ticket *ticket);
void run_free(struct run *run);
/* Frees all that the stages hold, so that the run can begin again at admit_begin(). */
void run_forget_attempt(struct run *run);

/* The run goes on at `then` once `run->task` is posted. If its partition is handed over during a
 * long wait, the run gives up instead. */
struct next run_wait(struct run *run, enum wait wait, run_step *then);
/* Queues the run for a slot and its memory. `then` has to check whether it got one, or was
 * cancelled. */
struct next run_await_slot(struct run *run, run_step *then);
/* Shows that a run in that queue lacks memory. */
void run_note_lack_of_memory(struct run *run);
/* Sends an audit event, and waits until Kafka has acknowledged it. Frees the event. */
struct next run_audit(struct run *run, struct json *event, run_step *then);
/* Does `work`, which touches only the run, and goes on at `then`. Heavy work goes to a thread. */
struct next run_compute(struct run *run, void (*work)(struct run *run), bool is_heavy,
                        run_step *then);
/* The same for work that moves files, which has threads of its own. */
struct next run_transfer(struct run *run, void (*work)(struct run *run), run_step *then);
/* Posts the run's task after a delay that grows with each call. */
void run_poll_later(struct run *run, int64_t longest_ms);
/* Ends a long wait early. Does nothing during any other. */
void run_interrupt(struct run *run);

/* Whether its partition is being handed over, so that the run must not start. */
bool run_is_unwanted(const struct run *run);
/* Whether it has a `refusal`, after setting that if the run is cancelled or past its deadline. */
bool run_is_refused(struct run *run);
/* Whether work on its record is heavy. */
bool run_is_large(const struct run *run);
/* Sets `cancellation`, if there is one and the run has no result yet. */
void run_note_cancel(struct run *run);
/* For the window's `hash_run_id`. */
uint32_t ticket_hash_run_id(struct ticket *ticket);
/* Gives its broadcast, which is made if need be, or NULL unless the run is live. */
struct broadcast *run_broadcast(struct run *run);

/* A run ends with one of these three steps. */
/* The record is done with, and its offset may be committed. */
run_step run_finish;
/* The record is left to the partition's next owner, and nothing is owed to Redis or Kafka. */
run_step run_leave;
/* Leads to run_leave(), after settling a claimed receipt and auditing an interrupted sandbox. */
run_step run_give_up;
