#include "worker/core/topic_queue.h"

#include <stdlib.h>

/* The reserves of all topics together take at most half of the budget of memory. */
#define RESERVES_IN_BUDGET 2

static struct tenant *tenant_named(struct topic_queues *queues, const char *name)
{
    struct tenant *tenant = map_get(&queues->tenants_by_name, slice_of(name));
    if (!tenant) {
        map_put(&queues->tenants_by_name, slice_of(name), tenant = NEW(struct tenant));
        list_append(&queues->tenants, &tenant->share.in_siblings);
    }
    return tenant;
}

static struct topic_queue *queue_of(struct topic_queues *queues, const struct policy *policy)
{
    struct topic_queue *queue = map_get(&queues->by_topic, slice_of(policy->topic));
    if (!queue)
        map_put(&queues->by_topic, slice_of(policy->topic), queue = NEW(struct topic_queue));
    return queue;
}

static void sum_up(struct tenant *tenant, double weight)
{
    size_t slots = 0;
    LIST_FOR_EACH(topic, &tenant->topics, struct share, in_siblings)
        slots += topic->slots;
    share_set(&tenant->share, weight > 0 ? weight : 1, slots);
}

void topic_queues_follow(struct topic_queues *queues, const struct policies *policies)
{
    LIST_FOR_EACH(tenant, &queues->tenants, struct tenant, share.in_siblings)
        tenant->share.weight = 0;
    for (size_t i = 0; i < policies->count; i++) {
        const struct policy *policy = &policies->items[i];
        struct topic_queue *queue = queue_of(queues, policy);
        struct tenant *tenant = queue->tenant = tenant_named(queues, policy->tenant);
        list_append(&tenant->topics, &queue->share.in_siblings);
        share_set(&queue->share, policy->weight, queue->share.slots);
        if (policy->weight > tenant->share.weight)
            tenant->share.weight = policy->weight;
    }
    LIST_FOR_EACH(tenant, &queues->tenants, struct tenant, share.in_siblings)
        sum_up(tenant, tenant->share.weight);
}

static size_t count_unused_reserved(const struct topic_queue *queue)
{
    size_t used = queue->share.slots;
    return used < queue->reserved_slots ? queue->reserved_slots - used : 0;
}

/* What a run of the topic gets if it states no memory_mb. */
static int64_t usual_memory_mb(const struct policy *policy)
{
    const struct limits none = { 0 };
    return (int64_t)limits_resolve(&none, &none, &policy->ceilings).amount[LIMIT_MEMORY_MB];
}

void topic_queues_reserve(struct topic_queues *queues, const struct policies *policies,
                          struct memory_budget *memory)
{
    MAP_FOR_EACH(queue, &queues->by_topic, struct topic_queue) {
        queue->reserved_slots = 0;
        memory_budget_reserve(memory, &queue->memory, 0);
    }
    int64_t all_mb = 0, allowed_mb = memory->total_mb / RESERVES_IN_BUDGET;
    for (size_t i = 0; i < policies->count; i++)
        all_mb += (int64_t)policies->items[i].reserved_slots * usual_memory_mb(&policies->items[i]);

    queues->unused_reserved_slots = 0;
    for (size_t i = 0; i < policies->count; i++) {
        const struct policy *policy = &policies->items[i];
        struct topic_queue *queue = queue_of(queues, policy);
        queue->reserved_slots = policy->reserved_slots;
        queues->unused_reserved_slots += count_unused_reserved(queue);
        int64_t mb = (int64_t)policy->reserved_slots * usual_memory_mb(policy);
        memory_budget_reserve(memory, &queue->memory,
                              all_mb > allowed_mb ? mb * allowed_mb / all_mb : mb);
    }
}

void topic_queues_done(struct topic_queues *queues)
{
    map_clear(&queues->by_topic, free);
    map_clear(&queues->tenants_by_name, free);
}

void topic_queues_pass_time(struct topic_queues *queues, int64_t now_ms)
{
    int64_t elapsed_ms = now_ms - queues->charged_until_ms;
    if (elapsed_ms <= 0)
        return;
    queues->charged_until_ms = now_ms;
    shares_pass_time(&queues->tenants, elapsed_ms, queues->round);
    LIST_FOR_EACH(tenant, &queues->tenants, struct tenant, share.in_siblings)
        if (tenant->topics.count > 1)
            shares_pass_time(&tenant->topics, elapsed_ms, queues->round);
}

static void set_slots(struct topic_queues *queues, struct topic_queue *queue, size_t slots)
{
    struct share *tenant = &queue->tenant->share;
    queues->taken_slots = queues->taken_slots - queue->share.slots + slots;
    queues->unused_reserved_slots -= count_unused_reserved(queue);
    share_set(tenant, tenant->weight, tenant->slots - queue->share.slots + slots);
    share_set(&queue->share, queue->share.weight, slots);
    queues->unused_reserved_slots += count_unused_reserved(queue);
}

void topic_queue_take_slot(struct topic_queues *queues, struct topic_queue *queue)
{
    queue->share.last_turn = queue->tenant->share.last_turn = ++queues->turns;
    set_slots(queues, queue, queue->share.slots + 1);
}

void topic_queue_free_slot(struct topic_queues *queues, struct topic_queue *queue)
{
    set_slots(queues, queue, queue->share.slots - 1);
}
