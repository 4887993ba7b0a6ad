/* The one place that decides when a run begins, and which run gets a slot and memory. choice.h has
 * the order in which they go out.
 *
 * A record leaves the window when a slot is free for it, and that slot is promised to its run. The
 * run is admitted first, and only then asks for the slot, so the scheduler knows how much memory it
 * needs. If that does not fit, the run gives the slot up and waits.
 *
 * A copy counts for the topic that it stands for, which is known only once it has left the window.
 * So it leaves at once, and waits for its turn among the runs of that topic.
 *
 * A guarded run needs a claim in Redis and a record in Kafka before it may start, which takes
 * longer than a short run does. So under a backlog of short runs, a guarded run may claim early: it
 * leaves the free slot to the next record, and asks for a slot once Kafka has answered. */
#pragma once

#include "worker/core/step.h"
#include "worker/core/topic_queue.h"
#include "worker/loop/task.h"

/* Early claims are also limited to the number of short runs that have ended in the last span, so
 * that each should get its slot within the next. That holds for each topic as well. */
#define EARLY_CLAIMS_MAX 128

struct engine;

enum place {
    PLACE_NONE,       /* The run needs no slot. */
    PLACE_SUSPECT,    /* It waits for its turn to be the scheduler's `suspect`. */
    PLACE_RESTARTING, /* It waits for a slot to be promised to it. */
    PLACE_PREPARING,  /* It has that promise. */
    PLACE_CLAIMING,   /* It claims early. */
    PLACE_ASKING,     /* It waits for a slot, or for memory. */
    PLACE_HOLDING,    /* It has both. */
    PLACE_SHARING,    /* Another member of its batch has both, for all. */
    PLACE_AHEAD,      /* It is admitted without a promise, to join a batch; see key_chain.h. */
    PLACE_COUNT,
};

/* What the scheduler keeps in each run. */
struct scheduling {
    enum place place;
    struct topic_queue *queue; /* NULL until it first has a place. */
    struct link link;          /* In a list of those that wait, if it does. */
    struct limits limits;      /* Once it is admitted. */
    struct memory_claim memory;
    bool has_early_claim;
};

/* Its owner sets `memory.total_mb` and `has_one_topic`, and zeroes the rest. */
struct scheduler {
    struct memory_budget memory;
    bool has_one_topic; /* As `once` has, which therefore reserves no slots. */

    struct task task;
    struct topic_queues queues;
    struct list waiting;      /* Queues that have runs in their lists. */
    struct list suspects;     /* Runs at PLACE_SUSPECT. */
    struct run *suspect;      /* The one active run whose record may have killed a worker. */
    size_t runs[PLACE_COUNT]; /* How many are at each place but PLACE_NONE. */
    struct short_runs short_runs;
};

void scheduler_init(struct scheduler *scheduler);
/* Call it whenever the engine has new policies. */
void scheduler_follow_policies(struct engine *engine);
/* Call it when no run is left. */
void scheduler_done(struct scheduler *scheduler);

/* Whether so many results wait for Kafka that no run should begin. */
bool scheduler_is_congested(const struct engine *engine);
/* The slots that no run has, or is on its way to. Reserved slots are among them. */
size_t scheduler_count_free_slots(const struct engine *engine);

/* Promises a slot to a new run, unless it is of a copy. */
void scheduler_add(struct run *run);
/* True if the run may be admitted now. Otherwise it queues, and scheduler_await_turn() follows. */
bool scheduler_ask_to_begin(struct run *run);
/* Goes on at `then`, which asks again. This may park the run. */
struct next scheduler_await_turn(struct run *run, run_step *then);
/* Call it when the run is admitted. Fails with ERR_EXCEEDS_MEMORY_BUDGET if it could never start.
 */
int scheduler_set_limits(struct run *run, struct error *err);
/* As run_await_slot(), for a run that holds nothing yet. Of a topic's runs that lack the same
 * amount of memory only the first asks. The others wait in a line and may be parked, so that
 * smaller runs are found behind any number of them. */
struct next scheduler_await_slot_in_order(struct run *run, run_step *then);
/* True if the run may claim its receipt now, and ask for its slot afterwards. */
bool scheduler_ask_to_claim_early(struct run *run);
/* Posts the run's task once it has its slot and its memory. Gives WAIT_NOTHING if that is at once,
 * and otherwise WAIT_SLOT or WAIT_MEMORY. */
enum wait scheduler_ask_for_slot(struct run *run);
/* Takes a run that has resumed before its turn out of the queue. */
void scheduler_stop_waiting(struct run *run);
/* Frees the run's slot and memory, or its place on the way to them. The run leaves its batch. */
void scheduler_remove(struct run *run);
/* The same, but the run stays in its batch. */
void scheduler_give_back(struct run *run);
/* These three put a run at PLACE_AHEAD, at PLACE_SHARING, and at PLACE_HOLDING in place of `from`.
 */
void scheduler_add_ahead(struct run *run);
void scheduler_share_slot(struct run *run);
void scheduler_pass_slot(struct run *from, struct run *to);
/* Call it when the run's sandbox has ended. */
void scheduler_count_end(struct run *run, int64_t took_ms);

/* Whether more requests of the run's topic wait for their turn to begin. */
bool scheduler_has_backlog_behind(const struct run *run);
/* Whether the run has a slot, or is on its way to one. */
bool scheduler_is_active(const struct run *run);
bool run_has_slot(const struct run *run);
bool run_claims_early(const struct run *run);
