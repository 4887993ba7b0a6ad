/* Takes partitions, and gives them up. The whole group waits until a rebalance is settled. */
#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "worker/kafka/membership.h"

/* No partition delivers while a revoke waits, not even those that stay. So only short runs get the
 * time to end, and the worker keeps the others. */
#define NOTES_PATIENCE_MS (KEEPING_PATIENCE_MS + 200)
static const struct drain brief = {
    .patience_ms = { [DRAIN_RUNS] = 500, [DRAIN_NOTES] = NOTES_PATIENCE_MS },
};
/* Without Redis the next owner learns of no kept record, so more is worth waiting for. */
static const struct drain without_redis = {
    .patience_ms = { [DRAIN_RUNS] = 3000, [DRAIN_NOTES] = NOTES_PATIENCE_MS },
};
/* A worker that departs has waited for its short runs already. */
static const struct drain departing = { .patience_ms = { [DRAIN_NOTES] = NOTES_PATIENCE_MS } };
/* Lost partitions have another owner already, so nothing waits. */
static const struct drain at_once = { .phase = DRAIN_NONE };

/* Gives the next partition of the current rebalance that is in the window, or NULL. */
static struct partition *next_changing(struct group *group, size_t *index)
{
    const struct kafka_change *change = kafka_member_change(group->member);
    struct partition *found = NULL;
    for (; !found && *index < change->count; ++*index)
        found = window_find(&group->engine->window, change->partitions[*index].topic,
                            change->partitions[*index].partition);
    return found;
}

#define FOR_EACH_CHANGING(each, group)                                                             \
    for (size_t index_ = 0, once_ = 1; once_; once_ = 0)                                           \
        for (struct partition * each; (each = next_changing(group, &index_));)

/* The log leaves out the deferred topic's partitions, which only follow others. */
static size_t count_changing(struct group *group)
{
    const struct kafka_change *change = kafka_member_change(group->member);
    size_t count = 0;
    for (size_t i = 0; i < change->count; i++)
        count += !text_equal(change->partitions[i].topic, group->engine->deferred_topic.text);
    return count;
}

static size_t count_owned(struct group *group)
{
    size_t count = 0;
    FOR_EACH_PARTITION(partition, group)
        count += !text_equal(partition->topic, group->engine->deferred_topic.text);
    return count;
}

static void settle(struct group *group)
{
    group->has_joined = kafka_member_change(group->member)->kind != CHANGE_LOSE;
    kafka_member_settle(group->member);
    group->rebalance = REBALANCE_NONE;
    /* Old librdkafka goes on after the last record that was polled, even if a seek has followed. */
    fetching_restart(group);
    group_follow_policies(group); /* An assignment may have a topic that was just dropped. */
    loop_post(group->engine->loop, &group->poll);
}

/* Where the group has no offset, the partitions of `topic` start after their history. */
static int start_at_floors(struct group *group, const char *topic, struct error *err)
{
    AUTO(kafka_reader_free) struct kafka_reader *reader = NULL;
    AUTO_FREE int64_t *floors = NULL;
    if (kafka_reader_open(group->kafka, topic, READ_NOTHING, &reader, err) < 0 ||
        origins_find_floors(group->origins, topic, reader, &floors, err) < 0)
        return -1;
    const struct kafka_change *change = kafka_member_change(group->member);
    for (size_t i = 0; i < change->count; i++) {
        struct kafka_partition *each = &change->partitions[i];
        if (each->offset >= 0 || !text_equal(each->topic, topic))
            continue;
        if (each->partition >= kafka_reader_partitions(reader))
            return error_set(err, ERR_SYSTEM, "%s has no partition %d", topic, each->partition);
        int64_t first = kafka_reader_range(reader, each->partition).first;
        each->offset = floors[each->partition] > first ? floors[each->partition] : first;
    }
    return 0;
}

static int find_offsets(struct group *group, struct error *err)
{
    if (kafka_member_locate(group->member, err) < 0)
        return -1;
    const struct kafka_change *change = kafka_member_change(group->member);
    for (size_t i = 0; i < change->count; i++) {
        const struct kafka_partition *each = &change->partitions[i];
        if (each->offset < 0 && origins_have(group->origins, each->topic) &&
            start_at_floors(group, each->topic, err) < 0)
            return -1;
    }
    return 0;
}

static void locate(struct chore *chore)
{
    struct group *group = CONTAINER_OF(chore, struct group, locate);
    struct error err;
    group->locate_error.code = ERR_NONE;
    if (find_offsets(group, &err) < 0) {
        group->locate_error = err;
        clock_sleep_ms(100); /* It is tried again at once. */
    }
}

static void on_located(struct task *task)
{
    struct group *group = CONTAINER_OF(task, struct group, located);
    struct engine *engine = group->engine;
    if (group->locate_error.code != ERR_NONE) {
        log_warning("%s; trying again", group->locate_error.message);
        pool_submit(engine->pool, &group->locate);
        return;
    }

    /* A partition may be coming back, and Redis may have lost what this worker keeps of it. */
    keeping_renew(group);
    const struct kafka_change *change = kafka_member_change(group->member);
    for (size_t i = 0; i < change->count; i++) {
        struct kafka_partition *each = &change->partitions[i];
        struct partition *partition =
            window_add(&engine->window, each->topic, each->partition, each->offset);
        check_start(&partition->check, -1);
        partition->is_held = !group->is_leaving;
        if (partition->is_held)
            journal_take(engine->journal, partition, each->committed);
        else
            partition_drain(partition);
    }
    group->rebalance = REBALANCE_INHERITING;
    rebalance_advance(group);
}

/* Falls back on the offsets in Redis, as Kafka expires those of a group that is empty for a
 * week. */
static void end_assign(struct group *group)
{
    struct window *window = &group->engine->window;
    const struct kafka_change *change = kafka_member_change(group->member);
    for (size_t i = 0; i < change->count; i++) {
        struct kafka_partition *each = &change->partitions[i];
        struct partition *partition = window_find(window, each->topic, each->partition);
        if (each->committed < 0 && partition->recalled_offset >= 0)
            each->offset = partition->next_offset = partition->recalled_offset;
    }
    if (change->count > 0)
        log_info("took %zu partitions, and has %zu", count_changing(group), count_owned(group));
    settle(group);
    FOR_EACH_PARTITION(partition, group) {
        progress_review(group, partition);
        delayed_review(group, partition);
    }
}

static struct drain_load weigh(struct group *group)
{
    size_t notes = journal_backlog(group->engine->journal) + group->keeping.unconfirmed.count;
    struct drain_load load = { .left[DRAIN_NOTES] = notes };
    FOR_EACH_CHANGING(partition, group)
        load.left[DRAIN_RUNS] += partition->tickets_out;
    return load;
}

static void give_up(struct group *group, struct partition *partition, bool is_lost)
{
    if (!is_lost)
        progress_flush(group, partition);
    if (!is_lost && partition->is_held)
        journal_leave(group->engine->journal, partition);
    fetching_release(group, partition);
    if (!is_lost && partition->is_held)
        keeping_detach(group, partition);
    else
        partition_remove(partition);
}

static void enter_phase(struct group *group)
{
    const struct kafka_change *change = kafka_member_change(group->member);
    bool is_lost = change->kind == CHANGE_LOSE;
    FOR_EACH_CHANGING(partition, group) {
        if (group->revoke.phase == DRAIN_RUNS)
            partition_drain(partition);
        else if (group->revoke.phase != DRAIN_RESULTS)
            give_up(group, partition, is_lost);
    }
    engine_reconsider(group->engine);
    if (group->revoke.phase != DRAIN_OVER)
        return;
    if (change->count > 0)
        log_info("%s %zu partitions", is_lost ? "lost" : "gave up", count_changing(group));
    settle(group);
}

static void advance_revoke(struct group *group)
{
    while (group->rebalance == REBALANCE_DRAINING) {
        struct drain_load load = weigh(group);
        int64_t now_ms = clock_monotonic_ms();
        if (!drain_step(&group->revoke, &load, now_ms)) {
            loop_post_after(group->engine->loop, &group->revoke_due,
                            group->revoke.ends_ms - now_ms);
            return;
        }
        enter_phase(group);
    }
}

static void begin(struct group *group, const struct kafka_change *change)
{
    if (change->kind == CHANGE_ASSIGN) {
        group->rebalance = REBALANCE_LOCATING;
        pool_submit(group->engine->pool, &group->locate);
        return;
    }
    group->rebalance = REBALANCE_DRAINING;
    group->revoke = change->kind == CHANGE_LOSE                    ? at_once
                    : group->departure.has_begun                   ? departing
                    : journal_is_reachable(group->engine->journal) ? brief
                                                                   : without_redis;
    drain_begin(&group->revoke, clock_monotonic_ms());
    enter_phase(group);
}

void rebalance_advance(struct group *group)
{
    if (group->rebalance == REBALANCE_NONE && kafka_member_change(group->member))
        begin(group, kafka_member_change(group->member));
    if (group->rebalance == REBALANCE_INHERITING && journal_backlog(group->engine->journal) == 0)
        end_assign(group);
    advance_revoke(group);
}

static void on_revoke_due(struct task *task)
{
    advance_revoke(CONTAINER_OF(task, struct group, revoke_due));
}

void rebalance_init(struct group *group)
{
    group->locate = (struct chore){ .work = locate, .done = &group->located };
    group->located.run = on_located;
    group->revoke_due.run = on_revoke_due;
}
