/* Keeps the member's topics those of the engine's policies.
 *
 * A topic that is dropped would have no next owner to commit what its last runs finish. So its
 * partitions are drained first, and the topic leaves the subscription only once their runs are over
 * and their offsets are committed. A drained partition cannot serve again, so a topic that comes
 * back meanwhile leaves at once, and returns when its partitions have been revoked. */
#include "shared/base/text.h"
#include "worker/kafka/membership.h"

#define REVIEW_INTERVAL_MS 100

static bool is_served(const struct engine *engine, const char *topic)
{
    return policies_find(engine->policies, topic) || text_equal(topic, engine->deferred_topic.text);
}

static void drain_dropped(struct group *group)
{
    bool has_drained = false;
    FOR_EACH_PARTITION(partition, group) {
        if (partition->state != PARTITION_ACTIVE || is_served(group->engine, partition->topic))
            continue;
        partition_drain(partition);
        has_drained = true;
    }
    if (has_drained)
        engine_reconsider(group->engine);
}

static bool has_drained_partition(const struct group *group, const char *topic)
{
    FOR_EACH_PARTITION(partition, group)
        if (partition->state != PARTITION_ACTIVE && text_equal(partition->topic, topic))
            return true;
    return false;
}

static bool has_loose_ends(const struct group *group, const char *topic)
{
    FOR_EACH_PARTITION(partition, group)
        if (text_equal(partition->topic, topic) &&
            (partition->tickets_out > 0 || progress_is_unconfirmed(group, partition)))
            return true;
    return false;
}

static bool are_same(const struct strings *these, const struct strings *those)
{
    for (size_t i = 0; i < these->count; i++)
        if (!strings_contain(those, these->items[i]))
            return false;
    return these->count == those->count;
}

/* Outside a rebalance and a departure, only this file drains partitions. Each rebalance ends with
 * group_follow_policies(), which leads back here. */
static void review(struct task *task)
{
    struct group *group = CONTAINER_OF(task, struct group, subscription.review);
    struct strings *subscribed = &group->subscription.topics;
    const struct engine *engine = group->engine;
    if (group->is_leaving || group->rebalance != REBALANCE_NONE)
        return;

    AUTO_STRINGS struct strings wanted = { 0 };
    for (size_t i = 0; i < engine->policies->count; i++)
        if (!has_drained_partition(group, engine->policies->items[i].topic))
            strings_add(&wanted, engine->policies->items[i].topic);
    for (size_t i = 0; i < subscribed->count; i++) {
        if (is_served(engine, subscribed->items[i]) || !has_loose_ends(group, subscribed->items[i]))
            continue;
        strings_add(&wanted, subscribed->items[i]);
        loop_post_after(engine->loop, task, REVIEW_INTERVAL_MS);
    }
    if (are_same(&wanted, subscribed))
        return;

    struct error err;
    if (kafka_member_subscribe(group->member, &wanted, &err) < 0)
        loop_fail(engine->loop, &err);
    strings_done(subscribed);
    strings_add_all(subscribed, &wanted);
}

void group_follow_policies(struct group *group)
{
    drain_dropped(group);
    loop_post(group->engine->loop, &group->subscription.review);
}

void subscription_init(struct group *group, const struct strings *topics)
{
    strings_add_all(&group->subscription.topics, topics);
    group->subscription.review.run = review;
}

void subscription_done(struct group *group)
{
    task_cancel(&group->subscription.review);
    strings_done(&group->subscription.topics);
}
