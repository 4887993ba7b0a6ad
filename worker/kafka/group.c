#include <stdlib.h>
#include <sys/epoll.h>

#include "shared/base/clock.h"
#include "shared/record/deferred.h"
#include "worker/core/budget.h"
#include "worker/kafka/membership.h"

#define RECORDS_PER_TURN 256
#define IDLE_POLL_MS 500
#define LEAVE_PATIENCE_MS 5000

struct kafka_range group_range(const struct group *group, const struct partition *partition)
{
    return kafka_member_range(group->member, partition->topic, partition->number);
}

static void review(struct task *task)
{
    struct group *group = CONTAINER_OF(task, struct group, review);
    struct engine *engine = group->engine;
    budget_serve(&engine->window, clock_monotonic_ms());
    size_t count = engine->window.changed.count;
    AUTO_FREE struct partition **changed = memory_zeroed(count + 1, sizeof(struct partition *));
    for (size_t i = 0; i < count; i++) {
        changed[i] = window_next_changed(&engine->window);
        progress_review(group, changed[i]);
        delayed_review(group, changed[i]);
        if (changed[i]->kept.count > 0)
            keeping_await(group);
    }
    fetching_review(group, changed, count);
    refetch_review(group);
    engine->sink->note_queue(engine->sink, engine->window.turns.count > 0);
    rebalance_advance(group);
    loop_post(engine->loop, group->on_progress);
}

static void poll_member(struct task *task)
{
    struct group *group = CONTAINER_OF(task, struct group, poll);
    struct loop *loop = group->engine->loop;
    loop_post_after(loop, task, IDLE_POLL_MS);
    if (fetching_watch(group))
        progress_repeat(group);
    for (size_t count = 1;; count++) {
        struct kafka_record *record = NULL;
        bool is_end = false;
        struct error err;
        if (kafka_member_poll(group->member, &record, &is_end, &err) < 0)
            loop_fail(loop, &err);
        if (!record)
            break;
        if (!fetching_take(group, record, is_end) || count == RECORDS_PER_TURN) {
            loop_post_after(loop, task, 0);
            break;
        }
    }
    rebalance_advance(group);
    engine_wake(group->engine);
}

static void on_wake(struct watch *watch)
{
    struct group *group = CONTAINER_OF(watch, struct group, wake);
    kafka_member_clear_fd(group->member);
    loop_post(group->engine->loop, &group->poll);
}

int group_join(struct engine *engine, const struct kafka_options *options, const char *name,
               const struct origins *origins, struct group **ret_group, struct error *err)
{
    AUTO_STRINGS struct strings topics = { 0 };
    for (size_t i = 0; i < engine->policies->count; i++)
        strings_add(&topics, engine->policies->items[i].topic);
    struct kafka_member *member = NULL;
    if (kafka_member_open(options, name, &topics, &member, err) < 0)
        return -1;

    struct group *group = NEW(struct group);
    *group = (struct group){
        .engine = engine,
        .member = member,
        .kafka = options,
        .origins = origins,
        .wake = { on_wake, kafka_member_fd(member) },
        .poll.run = poll_member,
        .review.run = review,
    };
    delayed_init(group);
    recheck_init(group);
    progress_init(group);
    keeping_init(group);
    rebalance_init(group);
    subscription_init(group, &topics);
    engine->on_progress = &group->review;
    journal_notify(engine->journal, &group->review);
    loop_watch(engine->loop, &group->wake, EPOLLIN);
    loop_post(engine->loop, &group->poll);
    *ret_group = group;
    if (refetch_init(group, err) < 0)
        return -1;
    return kafka_member_add_companion(member, engine->deferred_topic.text, deferred_carriers,
                                      DEFERRED_PARTITIONS, err);
}

bool group_has_joined(const struct group *group)
{
    return group->has_joined;
}

bool group_is_leaving(const struct group *group)
{
    return group->is_leaving;
}

int64_t group_count_unread(const struct group *group, const struct partition *partition)
{
    int64_t end = group_range(group, partition).end;
    return partition->next_offset >= 0 && end > partition->next_offset
               ? end - partition->next_offset
               : 0;
}

void group_drain(struct group *group, struct task *on_progress)
{
    group->is_leaving = true;
    group->delayed.is_abandoned = true;
    group->on_progress = on_progress;
    FOR_EACH_PARTITION(partition, group)
        partition_drain(partition);
    engine_reconsider(group->engine);
}

void group_hand_over(struct group *group)
{
    keeping_end(group);
    FOR_EACH_PARTITION(partition, group)
        partition_close(partition);
    engine_reconsider(group->engine);

    FOR_EACH_PARTITION(partition, group) {
        progress_flush(group, partition);
        if (partition->is_held && !partition->awaits_handover)
            journal_leave(group->engine->journal, partition);
        partition->is_held = false;
    }
}

/* Leaving commits too, but a rebalance that is under way makes Kafka refuse that. */
size_t group_unconfirmed(const struct group *group)
{
    return journal_backlog(group->engine->journal) + group->keeping.unconfirmed.count +
           progress_unconfirmed(group);
}

bool group_leave(struct group *group)
{
    if (!group)
        return true;
    FOR_EACH_PARTITION(partition, group) {
        partition->is_held = false; /* The loop has ended, so nothing reaches Redis. */
        progress_flush(group, partition);
        partition_set_aside(partition, NULL);
    }
    refetch_done(group);
    subscription_done(group);
    delayed_done(group);
    recheck_done(group);
    progress_done(group);
    keeping_done(group);
    task_cancel(&group->departure.advance);
    struct task *tasks[] = { &group->poll, &group->review, &group->located, &group->revoke_due };
    for (size_t i = 0; i < ARRAY_LENGTH(tasks); i++)
        task_cancel(tasks[i]);
    bool left = kafka_member_close(group->member, LEAVE_PATIENCE_MS);
    free(group);
    return left;
}
