/* What the scheduler keeps for each topic and each tenant: the runs that wait, the slots in use,
 * and the reservations. All of it goes by name, and outlasts a reload of the policies. */
#pragma once

#include "shared/base/map.h"
#include "shared/policy/policy.h"
#include "worker/core/memory_budget.h"
#include "worker/core/share.h"
#include "worker/core/short_runs.h"

struct tenant {
    struct share share; /* Its weight is the highest of its topics' weights. */
    struct list topics;
};

struct topic_queue {
    struct share share; /* Among the topics of its tenant. */
    struct tenant *tenant;
    size_t reserved_slots;
    struct topic_memory memory;

    /* The scheduler keeps the rest. */
    struct list asking;     /* Runs that have asked for a slot. */
    struct list restarting; /* Runs that wait to be admitted, as after a retry's delay. */
    struct link in_waiting; /* While either list has a run. */
    bool last_was_copy;     /* Of the runs that a slot was promised to. */
    size_t early_claims;
    struct short_runs short_runs;
    uint64_t slots_promised, slots_granted; /* Ever. */
    size_t batched_runs;                    /* gather.c counts these. */
};

/* Zeroed, it has no topic. */
struct topic_queues {
    struct map by_topic, tenants_by_name;
    struct list tenants;
    size_t taken_slots, unused_reserved_slots;
    uint64_t turns;
    uint64_t round; /* Counts the scheduler's looks at who is waiting. */
    int64_t charged_until_ms;
};

/* Takes over the weights, and makes a queue for each new topic. A topic that has lost its policy
 * keeps its queue, as runs may be left in it. */
void topic_queues_follow(struct topic_queues *queues, const struct policies *policies);
/* Sets the reservations of slots, and of memory for them. Call topic_queues_follow() first. */
void topic_queues_reserve(struct topic_queues *queues, const struct policies *policies,
                          struct memory_budget *memory);
void topic_queues_done(struct topic_queues *queues);

/* Charges the time since the last call. Call it before anything below changes a figure. */
void topic_queues_pass_time(struct topic_queues *queues, int64_t now_ms);
void topic_queue_take_slot(struct topic_queues *queues, struct topic_queue *queue);
void topic_queue_free_slot(struct topic_queues *queues, struct topic_queue *queue);

/* The rest is inline, as the scheduler asks it of every topic that waits, in every round. */

static inline void topic_queue_note_waiting(const struct topic_queues *queues,
                                            struct topic_queue *queue)
{
    queue->share.waited_round = queue->tenant->share.waited_round = queues->round;
}

/* Whether one of the worker's `slots` is free, and not reserved for another topic. */
static inline bool topic_queue_has_free_slot(const struct topic_queues *queues,
                                             const struct topic_queue *queue, size_t slots)
{
    bool has_own = queue->share.slots < queue->reserved_slots;
    return queues->taken_slots + (has_own ? 0 : queues->unused_reserved_slots) < slots;
}

/* Any queue goes before NULL. */
static inline bool topic_queue_goes_before(const struct topic_queue *queue,
                                           const struct topic_queue *other)
{
    if (!other)
        return true;
    return queue->tenant == other->tenant
               ? share_goes_before(&queue->share, &other->share)
               : share_goes_before(&queue->tenant->share, &other->tenant->share);
}
