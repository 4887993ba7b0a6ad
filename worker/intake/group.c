#include <inttypes.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "shared/audit/chain.h"
#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "worker/intake/membership.h"

#define RECORDS_PER_TURN 256
#define IDLE_POLL_MS 500
/* What finished within twice this before a crash runs again. */
#define NOTE_INTERVAL_MS 500
#define LEAVE_PATIENCE_MS 5000

void group_set_paused(struct group *group, struct partition *partition, bool paused)
{
    if (paused && !partition->is_paused)
        kafka_member_pause(group->member, partition->topic, partition->number);
    else if (!paused && partition->is_paused)
        kafka_member_resume(group->member, partition->topic, partition->number,
                            partition->next_offset);
    partition->is_paused = paused;
}

void group_store_offset(struct group *group, struct partition *partition)
{
    int64_t offset = partition_commit_offset(partition);
    if (offset > partition->stored_offset)
        kafka_member_store(group->member, partition->topic, partition->number, offset);
    partition->stored_offset = offset;
}

static void write_notes(struct task *task)
{
    struct group *group = CONTAINER_OF(task, struct group, note);
    LIST_FOR_EACH(partition, &group->engine->intake.all, struct partition, in_all) {
        int64_t committed =
            kafka_member_committed(group->member, partition->topic, partition->number);
        if (partition->is_held && journal_note(group->engine->journal, partition, committed))
            loop_post_after(group->engine->loop, task, NOTE_INTERVAL_MS);
    }
}

static void review(struct task *task)
{
    struct group *group = CONTAINER_OF(task, struct group, review);
    struct engine *engine = group->engine;
    for (struct partition *partition; (partition = intake_next_changed(&engine->intake));) {
        group_store_offset(group, partition);
        group_set_paused(group, partition, partition_wants_pause(partition));
        if (partition->has_news && !task_is_waiting(&group->note))
            loop_post_after(engine->loop, &group->note, NOTE_INTERVAL_MS);
    }
    engine->sink->note_queue(engine->sink, engine->intake.turns.count > 0);
    rebalance_advance(group);
    loop_post(engine->loop, group->on_progress);
}

/* librdkafka skips in silence what retention has taken. The event is queued ahead of this record's
 * own, so it is acknowledged before any offset past the gap is stored. */
static void audit_gap(struct group *group, const struct partition *partition, int64_t offset)
{
    /* What a bound topic lost before the fleet first read it was never a request. */
    const struct policy *policy = policies_find(group->engine->policies, partition->topic);
    if (partition->next_offset < 0 && policy && policy->bound_unit)
        return;
    int64_t first = partition->next_offset < 0 ? 0 : partition->next_offset;
    int64_t oldest =
        offset > first
            ? kafka_member_range(group->member, partition->topic, partition->number).first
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

/* A partition that ends before the place that we had reached has been made anew, or cut short. Its
 * records are not the ones that had these offsets. */
static struct partition *renew_if_shortened(struct group *group, struct partition *partition,
                                            const struct kafka_record *record)
{
    int64_t end = kafka_member_range(group->member, record->topic, record->partition).end;
    if (end < 0 || end >= partition->next_offset || partition->state != PARTITION_ACTIVE)
        return partition;

    log_warning("%s partition %d has become shorter than it was, and is read again from its start",
                record->topic, record->partition);
    partition_remove(partition);
    engine_reconsider(group->engine);
    partition =
        intake_add(&group->engine->intake, record->topic, record->partition, record->offset);
    partition->is_held = partition->has_notes = true;
    return partition;
}

static void take_record(struct group *group, struct kafka_record *record)
{
    struct partition *partition =
        intake_find(&group->engine->intake, record->topic, record->partition);
    if (!partition) {
        free(record);
        return;
    }
    if (record->offset < partition->next_offset)
        partition = renew_if_shortened(group, partition, record);
    audit_gap(group, partition, record->offset);
    /* Notes count only with a committed offset, which must not wait for the very first record. */
    if (record->offset == 0 && partition->next_offset < 0)
        partition->next_offset = 0;
    partition_offer(partition, record, clock_monotonic_us());
    if (partition_wants_pause(partition))
        group_set_paused(group, partition, true);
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
               const struct json *origins, struct group **ret_group, struct error *err)
{
    AUTO_STRINGS struct strings topics = { 0 };
    engine_list_topics(engine, &topics);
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
        .note.run = write_notes,
    };
    rebalance_init(group);
    engine->on_progress = &group->review;
    journal_notify(engine->journal, &group->review);
    loop_watch(engine->loop, &group->wake, EPOLLIN);
    loop_post(engine->loop, &group->poll);
    *ret_group = group;
    return kafka_member_add_companion(member, engine->deferred_topic.text, err);
}

bool group_has_joined(const struct group *group)
{
    return group->has_joined;
}

bool group_is_leaving(const struct group *group)
{
    return group->is_leaving;
}

int64_t group_lag(const struct group *group)
{
    int64_t lag = 0;
    LIST_FOR_EACH(partition, &group->engine->intake.all, struct partition, in_all) {
        int64_t end = kafka_member_range(group->member, partition->topic, partition->number).end;
        lag += (int64_t)partition->unfinished.count;
        if (partition->next_offset >= 0 && end > partition->next_offset)
            lag += end - partition->next_offset;
    }
    return lag;
}

void group_drain(struct group *group, struct task *on_progress)
{
    group->is_leaving = true;
    group->on_progress = on_progress;
    LIST_FOR_EACH(partition, &group->engine->intake.all, struct partition, in_all)
        partition_drain(partition);
    engine_reconsider(group->engine);
}

void group_hand_over(struct group *group)
{
    LIST_FOR_EACH(partition, &group->engine->intake.all, struct partition, in_all)
        partition_close(partition);
    engine_reconsider(group->engine);

    LIST_FOR_EACH(partition, &group->engine->intake.all, struct partition, in_all) {
        group_store_offset(group, partition);
        if (partition->is_held && !partition->awaits_legacy)
            journal_leave(group->engine->journal, partition);
        partition->is_held = false;
    }
}

/* Leaving commits too, but a rebalance that is under way makes Kafka refuse that. */
size_t group_unconfirmed(const struct group *group)
{
    size_t count = journal_backlog(group->engine->journal);
    LIST_FOR_EACH(partition, &group->engine->intake.all, struct partition, in_all)
        count += partition->stored_offset >
                 kafka_member_committed(group->member, partition->topic, partition->number);
    return count;
}

bool group_leave(struct group *group)
{
    if (!group)
        return true;
    LIST_FOR_EACH(partition, &group->engine->intake.all, struct partition, in_all)
        group_store_offset(group, partition);
    struct task *tasks[] = {
        &group->poll, &group->review, &group->note, &group->located, &group->revoke_due,
    };
    for (size_t i = 0; i < ARRAY_LENGTH(tasks); i++)
        task_cancel(tasks[i]);
    bool left = kafka_member_close(group->member, LEAVE_PATIENCE_MS);
    free(group);
    return left;
}
