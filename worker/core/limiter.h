/* The port that counts runs against their quotas: in Redis for a fleet, and in memory for `once`.
 *
 * A counter has `limit` places. A run takes one place in each of its counters, and says for how
 * long. throttling.h chooses the times. */
#pragma once

#include "shared/unit/quota.h"
#include "worker/loop/task.h"

/* A run may have a quota of each kind from its unit, and another from its topic. */
#define COUNTERS_PER_RUN (2 * QUOTA_KIND_COUNT)

struct counter_call {
    const char *scope; /* Names the quota. */
    const char *key;   /* Names the counter within the quota; "" if the quota has no keys. */
    int64_t limit;
    /* The last part of each hold. Redis counts the places of others with this window in place of
     * theirs, so that new figures apply to earlier starts. The figures of `once` never change. */
    int64_t window_ms;
    /* From now on. 0 gives the place back as if unused. Below 0, the hold has ended so long ago. */
    int64_t hold_ms;
    /* The longest wait before asking again, as a place may be given back before its time. */
    int64_t poll_ms;
    /* How long no place is granted after the limiter may have lost places. */
    int64_t recovery_ms;
};

/* Every action is safe to repeat, as it names its holder. */
enum limiter_action {
    LIMITER_LOOK,    /* Answers as a take would, and takes nothing. */
    LIMITER_TAKE,    /* Takes a place in every counter, or in none. */
    LIMITER_HOLD,    /* Sets how long the places are held, even if a counter is full. */
    LIMITER_RELEASE, /* The same for the last time, so the adapter repeats it after an outage. */
};

struct limiter_request {
    enum limiter_action action;
    const char *holder;
    int64_t waited_ms; /* The run that has waited longest gets the next free place. */
    struct counter_call counters[COUNTERS_PER_RUN];
    size_t count;
};

enum limiter_answer {
    LIMITER_GRANTED,
    LIMITER_FULL,
    LIMITER_TOO_MANY_KEYS, /* A quota has QUOTA_KEYS_MAX other counters. */
    LIMITER_RECOVERING,
    LIMITER_UNAVAILABLE, /* The places may have been taken all the same. */
};

struct limiter_reply {
    enum limiter_answer answer;
    unsigned refusers; /* A bit for each counter that is full, or whose key is one too many. */
    int64_t wait_ms;   /* When to ask again, after LIMITER_FULL or LIMITER_RECOVERING. */
};

struct limiter {
    /* Copies the request. A look or a take fills in `reply` and posts `done`. For the other actions
     * both are NULL. Calls take effect in their order. */
    void (*call)(struct limiter *limiter, const struct limiter_request *request,
                 struct limiter_reply *reply, struct task *done);
    /* Lets go of the `reply` and the `done` of a call that is not answered yet. */
    void (*forget)(struct limiter *limiter, const struct task *done);
    /* Posts `task` when a call that was unavailable is worth another try. */
    void (*await)(struct limiter *limiter, struct task *task);
    void (*free)(struct limiter *limiter);
};
