#include "worker/core/memory_budget.h"

#include <inttypes.h>

int memory_budget_check(const struct memory_budget *budget, const char *subject, int64_t mb,
                        struct error *err)
{
    if (mb <= budget->total_mb)
        return 0;
    return error_set(err, ERR_EXCEEDS_MEMORY_BUDGET,
                     "the %s's memory_mb is %" PRId64 ", and the worker has %" PRId64
                     " MB for all its runs and builds; lower memory_mb, or give the workers more "
                     "memory or a higher --memory-mb",
                     subject, mb, budget->total_mb);
}

static int64_t unused_reserve_mb(const struct topic_memory *topic)
{
    return topic && topic->reserved_mb > topic->used_mb ? topic->reserved_mb - topic->used_mb : 0;
}

static void set_topic(struct memory_budget *budget, struct topic_memory *topic,
                      struct topic_memory figures)
{
    budget->unused_reserves_mb += unused_reserve_mb(&figures) - unused_reserve_mb(topic);
    *topic = figures;
}

void memory_budget_reserve(struct memory_budget *budget, struct topic_memory *topic, int64_t mb)
{
    budget->reserves_mb += mb - topic->reserved_mb;
    set_topic(budget, topic, (struct topic_memory){ mb, topic->used_mb });
}

static void add_use(struct memory_budget *budget, struct topic_memory *topic, int64_t mb)
{
    budget->used_mb += mb;
    if (topic)
        set_topic(budget, topic, (struct topic_memory){ topic->reserved_mb, topic->used_mb + mb });
}

static bool is_within_reserve(const struct memory_claim *claim)
{
    return claim->mb <= unused_reserve_mb(claim->topic);
}

/* What must be free for the claim to start: its own memory, and the reserves of other topics. A
 * claim that is too large to leave those free needs the whole budget. */
static int64_t needed_mb(const struct memory_budget *budget, const struct memory_claim *claim)
{
    if (is_within_reserve(claim))
        return claim->mb;
    int64_t mb = claim->mb + budget->unused_reserves_mb - unused_reserve_mb(claim->topic);
    return mb < budget->total_mb ? mb : budget->total_mb;
}

bool memory_budget_fits(const struct memory_budget *budget, const struct memory_claim *claim)
{
    return budget->used_mb + needed_mb(budget, claim) <= budget->total_mb;
}

void memory_budget_note_wait(struct memory_budget *budget, struct memory_claim *claim)
{
    if (claim->number == 0)
        claim->number = ++budget->last_number;
}

bool memory_budget_is_due(const struct memory_budget *budget, const struct memory_claim *claim)
{
    if (claim->number == 0)
        return false;
    int64_t room_mb = budget->total_mb - needed_mb(budget, claim);
    LIST_FOR_EACH(earlier, &budget->granted, struct memory_claim, link) {
        if (earlier->number > claim->number)
            break;
        room_mb -= earlier->mb;
    }
    return room_mb >= 0;
}

bool memory_budget_spares(const struct memory_budget *budget, const struct memory_claim *claim,
                          const struct memory_claim *due)
{
    return is_within_reserve(claim) && claim->topic != due->topic &&
           due->mb + budget->reserves_mb - (due->topic ? due->topic->reserved_mb : 0) <=
               budget->total_mb;
}

void memory_budget_grant(struct memory_budget *budget, struct memory_claim *claim)
{
    claim->number = ++budget->last_number;
    list_append(&budget->granted, &claim->link);
    add_use(budget, claim->topic, claim->mb);
}

void memory_budget_release(struct memory_budget *budget, struct memory_claim *claim)
{
    if (claim->link.list == &budget->granted)
        add_use(budget, claim->topic, -claim->mb);
    link_remove(&claim->link);
    claim->number = 0;
}

bool memory_budget_ask_for_build(struct memory_budget *budget, struct memory_claim *claim)
{
    if (!claim->link.list)
        list_append(&budget->builds, &claim->link);
    if (budget->builds.first == &claim->link) {
        memory_budget_note_wait(budget, claim);
        if (memory_budget_fits(budget, claim))
            memory_budget_grant(budget, claim);
    }
    return claim->link.list == &budget->granted;
}

const struct memory_claim *memory_budget_due_build(const struct memory_budget *budget)
{
    const struct memory_claim *first = LIST_FIRST(&budget->builds, struct memory_claim, link);
    return first && memory_budget_is_due(budget, first) ? first : NULL;
}
