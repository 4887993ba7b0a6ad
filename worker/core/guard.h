/* The third stage: makes sure that a run with a side effect starts at most once.
 *
 * A guarded run starts only after three things, in this order: Redis has granted its claim, Kafka
 * has acknowledged its sealed `started` record, and Redis has marked its receipt as started. So
 * whatever may have happened is on the audit trail, even if Redis is lost. */
#pragma once

#include "worker/core/ports.h"
#include "worker/core/step.h"

/* A run that has claimed early gives its claim back if it then waits this long for a slot. */
#define EARLY_CLAIM_PATIENCE_MS 1000

/* What a run owes its receipt. */
enum duty {
    DUTY_NONE,
    DUTY_SETTLE,      /* The run holds the claim, and has to say how it ended. */
    DUTY_END_RETRIES, /* The receipt awaits a retry that is refused, and has to get the refusal. */
};

struct guard {
    enum duty duty;
    struct token owner; /* Names this claim, in Redis and on the trail. */
    enum receipt_action asked;
    struct receipt_reply reply;
    struct task renewal;
    int64_t attempt;      /* The number of this attempt, once it is about to start. */
    int64_t known_starts; /* How often the receipt says that the operation started before. */
    bool has_peeked;
    bool has_key_lease; /* See key_lease.h. */
    bool is_release_audited;
    bool is_replay;  /* `reply` holds the result of an earlier run. */
    bool is_overdue; /* Another worker has reported this run as ambiguous meanwhile. */
};

/* Whether parked runs of its topic wait for Redis. If so, guard_queue() parks the run behind them,
 * which saves preparing it for a call that would fail. */
bool guard_is_backed_up(const struct run *run);
run_step guard_queue;
/* Looks at the receipt without claiming it, and returns to prepare_next() if the run may start. */
run_step guard_peek;
/* For a run that has its plan. Leads to execute_begin(), unless the receipt answers instead. */
run_step guard_begin;
/* For a run that was about to start, and provably has not. Undoes the start, and begins again. */
run_step guard_start_over;
/* For a run that has a `refusal`. The receipt of a guarded run still answers first, so that what
 * has run is never reported as rejected. */
run_step guard_refuse;
/* The same, after setting the refusal. */
struct next guard_refuse_with(struct run *run, const struct error *cause);
/* Frees the slot, and tells the receipt how the attempt has ended. Leads to conclude_end(). */
run_step guard_settle;
void guard_done(struct run *run);

/* How often the request has run before this attempt, on any worker. */
int64_t guard_earlier_attempts(const struct run *run);
/* The number of this attempt within its budget of retries. A rerun begins a new budget. */
int64_t guard_budgeted_attempt(const struct run *run);
/* Hands over the stored result of a replay. */
struct buffer guard_take_result(struct run *run);
