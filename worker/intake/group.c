#include "worker/intake/group.h"

#include <inttypes.h>
#include <stdlib.h>

#include "shared/audit/chain.h"
#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/kafka/member.h"
#include "worker/intake/origin.h"

#define RECORDS_PER_TURN 256
#define IDLE_POLL_MS 500
/* No partition delivers while a revoke waits, not even those that stay. */
#define REVOKE_DRAIN_MS 3000
#define LEAVE_PATIENCE_MS 5000

enum rebalance {
    REBALANCE_NONE,
    REBALANCE_LOCATING,
    REBALANCE_DRAINING
};

struct group {
    struct engine *engine;
    struct kafka_member *member;
    const struct json *origins;
    struct watch wake;
    struct task poll;
    struct task review;

    enum rebalance rebalance;
    struct chore locate;
    struct error locate_error;
    struct task located;
    struct task drain_over;

    bool is_leaving;
    struct task *drained;
};

static struct partition *find(const struct group *group, const struct kafka_partition *wanted)
{
    return intake_find(&group->engine->intake, wanted->topic, wanted->partition);
}

static void set_paused(struct group *group, struct partition *partition, bool paused)
{
    if (paused && !partition->is_paused)
        kafka_member_pause(group->member, partition->topic, partition->number);
    else if (!paused && partition->is_paused)
        kafka_member_resume(group->member, partition->topic, partition->number,
                            partition->next_offset);
    partition->is_paused = paused;
}

static void store_offset(struct group *group, struct partition *partition)
{
    int64_t offset = partition_commit_offset(partition);
    if (offset > partition->stored_offset)
        kafka_member_store(group->member, partition->topic, partition->number, offset);
    partition->stored_offset = offset;
}

static void end_revoke(struct task *task)
{
    struct group *group = CONTAINER_OF(task, struct group, drain_over);
    const struct kafka_change *change = kafka_member_change(group->member);
    for (size_t i = 0; i < change->count; i++) {
        struct partition *partition = find(group, &change->partitions[i]);
        if (!partition)
            continue;
        if (change->kind == CHANGE_REVOKE)
            store_offset(group, partition);
        set_paused(group, partition, false); /* A pause would outlive the assignment. */
        partition_remove(partition);
    }
    if (change->count > 0)
        log_info("%s %zu partitions", change->kind == CHANGE_LOSE ? "lost" : "gave up",
                 change->count);
    kafka_member_settle(group->member);
    group->rebalance = REBALANCE_NONE;
    engine_reconsider(group->engine);
    loop_post(group->engine->loop, &group->poll);
}

static bool is_revoke_drained(struct group *group)
{
    const struct kafka_change *change = kafka_member_change(group->member);
    for (size_t i = 0; change->kind == CHANGE_REVOKE && i < change->count; i++) {
        const struct partition *partition = find(group, &change->partitions[i]);
        if (partition && partition->tickets_out > 0)
            return false;
    }
    return true;
}

static void review(struct task *task)
{
    struct group *group = CONTAINER_OF(task, struct group, review);
    struct engine *engine = group->engine;
    for (struct partition *partition; (partition = intake_next_changed(&engine->intake));) {
        store_offset(group, partition);
        set_paused(group, partition, partition->is_full);
    }
    if (group->rebalance == REBALANCE_DRAINING && is_revoke_drained(group))
        loop_post(engine->loop, &group->drain_over);
    if (group->drained && engine->runs.count == 0)
        loop_post(engine->loop, TAKE(group->drained));
}

static void locate(struct chore *chore)
{
    struct group *group = CONTAINER_OF(chore, struct group, locate);
    struct error err;
    group->locate_error.code = ERR_NONE;
    if (kafka_member_locate(group->member, &err) < 0) {
        group->locate_error = err;
        clock_sleep_ms(100); /* It is tried again at once. */
    }
}

static void end_assign(struct task *task)
{
    struct group *group = CONTAINER_OF(task, struct group, located);
    if (group->locate_error.code != ERR_NONE) {
        log_warning("%s; trying again", group->locate_error.message);
        pool_submit(group->engine->pool, &group->locate);
        return;
    }
    const struct kafka_change *change = kafka_member_change(group->member);
    for (size_t i = 0; i < change->count; i++) {
        struct kafka_partition *each = &change->partitions[i];
        if (each->offset < 0)
            each->offset = origin_of(group->origins, each->topic, each->partition);
        struct partition *partition =
            intake_add(&group->engine->intake, each->topic, each->partition, each->offset);
        if (group->is_leaving)
            partition_drain(partition);
    }
    if (change->count > 0)
        log_info("took %zu partitions, and has %zu", change->count,
                 group->engine->intake.all.count);
    kafka_member_settle(group->member);
    /* An origin then no longer depends on Redis alone. */
    LIST_FOR_EACH(partition, &group->engine->intake.all, struct partition, in_all)
        store_offset(group, partition);
    group->rebalance = REBALANCE_NONE;
    loop_post(group->engine->loop, &group->poll);
}

static void begin_rebalance(struct group *group, const struct kafka_change *change)
{
    if (change->kind == CHANGE_ASSIGN) {
        group->rebalance = REBALANCE_LOCATING;
        pool_submit(group->engine->pool, &group->locate);
        return;
    }
    group->rebalance = REBALANCE_DRAINING;
    for (size_t i = 0; i < change->count; i++) {
        struct partition *partition = find(group, &change->partitions[i]);
        if (partition)
            partition_drain(partition);
    }
    loop_post_after(group->engine->loop, &group->drain_over, REVOKE_DRAIN_MS);
    engine_reconsider(group->engine);
}

/* librdkafka skips in silence what retention has taken. The event is queued ahead of this record's
 * own, so it is acknowledged before any offset past the gap is stored. */
static void audit_gap(struct group *group, const struct partition *partition, int64_t offset)
{
    /* What a bound topic lost before the fleet first read it was never a request. */
    if (partition->next_offset < 0 &&
        policies_find(group->engine->policies, partition->topic)->bound_unit)
        return;
    int64_t first = partition->next_offset < 0 ? 0 : partition->next_offset;
    int64_t oldest = offset > first
                         ? kafka_member_oldest(group->member, partition->topic, partition->number)
                         : 0;
    int64_t last = (oldest < offset ? oldest : offset) - 1;
    if (last < first)
        return;

    log_warning("%s partition %d: offsets %" PRId64 " to %" PRId64 " were deleted before any "
                "worker had committed them; add workers, or lengthen the topic's retention",
                partition->topic, partition->number, first, last);
    AUTO_JSON struct json *event = audit_event_new("offsets_expired", clock_unix_ms());
    json_put_string(event, "topic", partition->topic);
    json_put_integer(event, "partition", partition->number);
    json_put_integer(event, "first_offset", first);
    json_put_integer(event, "last_offset", last);
    sink_audit(group->engine->sink, event, NULL);
}

static void take_record(struct group *group, struct kafka_record *record)
{
    struct partition *partition =
        intake_find(&group->engine->intake, record->topic, record->partition);
    if (!partition) {
        free(record);
        return;
    }
    audit_gap(group, partition, record->offset);
    partition_offer(partition, record, clock_monotonic_us());
    if (partition->is_full)
        set_paused(group, partition, true);
}

static void poll_member(struct task *task)
{
    struct group *group = CONTAINER_OF(task, struct group, poll);
    struct loop *loop = group->engine->loop;
    loop_post_after(loop, task, IDLE_POLL_MS);

    for (size_t count = 1;; count++) {
        struct kafka_record *record = NULL;
        struct error err;
        if (kafka_member_poll(group->member, &record, &err) < 0)
            loop_fail(loop, &err);
        if (!record)
            break;
        take_record(group, record);
        if (count == RECORDS_PER_TURN) {
            loop_post_after(loop, task, 0);
            break;
        }
    }
    if (group->rebalance == REBALANCE_NONE && kafka_member_change(group->member))
        begin_rebalance(group, kafka_member_change(group->member));
    engine_wake(group->engine);
}

static void on_wake(struct watch *watch)
{
    struct group *group = CONTAINER_OF(watch, struct group, wake);
    kafka_member_clear_fd(group->member);
    loop_post(group->engine->loop, &group->poll);
}

int group_join(struct engine *engine, const struct kafka_options *options, const char *name,
               const struct json *origins, struct group **ret_group, struct error *err)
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
        .origins = origins,
        .wake = { on_wake, kafka_member_fd(member) },
        .poll.run = poll_member,
        .review.run = review,
        .locate = { locate, &group->located },
        .located.run = end_assign,
        .drain_over.run = end_revoke,
    };
    engine->on_progress = &group->review;
    loop_watch(engine->loop, &group->wake, EPOLLIN);
    loop_post(engine->loop, &group->poll);
    *ret_group = group;
    return 0;
}

void group_drain(struct group *group, struct task *done)
{
    group->is_leaving = true;
    group->drained = done;
    LIST_FOR_EACH(partition, &group->engine->intake.all, struct partition, in_all)
        partition_drain(partition);
    engine_reconsider(group->engine);
}

bool group_leave(struct group *group)
{
    if (!group)
        return true;
    LIST_FOR_EACH(partition, &group->engine->intake.all, struct partition, in_all)
        store_offset(group, partition);
    task_cancel(&group->poll);
    task_cancel(&group->review);
    task_cancel(&group->located);
    task_cancel(&group->drain_over);
    bool left = kafka_member_close(group->member, LEAVE_PATIENCE_MS);
    free(group);
    return left;
}
