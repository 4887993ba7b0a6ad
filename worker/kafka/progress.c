/* Tells Kafka and Redis how far each partition has come.
 *
 * An offset is committed only after a position that reaches it has been sent to Redis, so that the
 * next owner can check the log up to there. */
#include <inttypes.h>
#include <stdlib.h>

#include "shared/audit/chain.h"
#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "worker/kafka/membership.h"

/* A record that finished less than twice this long before a crash runs again. */
#define NOTE_INTERVAL_MS 500
#define STORE_DELAY_MS 100
/* How stale the offset in a position may be. It is used only if Kafka has expired the group's. */
#define POSITION_INTERVAL_MS 2000
/* Positions are written again this often, in case Redis has lost them. */
#define REFRESH_INTERVAL_MS 60000

struct gap {
    struct link link;
    struct task audited;
    struct group *group;
};

static int64_t committed_of(const struct group *group, const struct partition *partition)
{
    return kafka_member_committed(group->member, partition->topic, partition->number);
}

/* An offset that was inherited may be of another log, until the partition's check has passed. */
static bool can_store(const struct group *group, const struct partition *partition)
{
    return group->progress.gaps.count == 0 && partition_commit_offset(partition) >= 0 &&
           (partition->check.has_passed || partition->check.position.count == 0);
}

static void store(struct group *group, struct partition *partition)
{
    partition->stored_offset = partition_commit_offset(partition);
    kafka_member_store(group->member, partition->topic, partition->number,
                       partition->stored_offset);
}

/* After a rewind, Kafka still has an offset of the old log. Until a commit replaces that offset,
 * the old position stays too, because it shows the next owner that the offset is wrong. */
static bool is_overshot(const struct group *group, const struct partition *partition)
{
    return committed_of(group, partition) > partition_commit_offset(partition);
}

static void note_position(struct group *group, struct partition *partition)
{
    if (partition->is_held && partition->check.has_passed && !is_overshot(group, partition))
        journal_note_position(group->engine->journal, partition);
}

void progress_flush(struct group *group, struct partition *partition)
{
    if (!can_store(group, partition))
        return;
    note_position(group, partition);
    store(group, partition);
}

static void commit_by_hand(struct group *group, const struct partition *partition, int64_t offset)
{
    if (group->rebalance == REBALANCE_NONE)
        kafka_member_commit(group->member, partition->topic, partition->number, offset);
}

/* Kafka silently drops the offsets of a deleted topic. If the partition came back to its old offset
 * before the next commit, there would seem to be nothing to commit. So commit at once. */
void progress_rewind(struct group *group, struct partition *partition)
{
    progress_flush(group, partition);
    if (can_store(group, partition) && is_overshot(group, partition))
        commit_by_hand(group, partition, partition->stored_offset);
}

static void store_all(struct task *task)
{
    struct group *group = CONTAINER_OF(task, struct group, progress.store);
    FOR_EACH_PARTITION(partition, group)
        if (partition_commit_offset(partition) > partition->stored_offset)
            progress_flush(group, partition);
}

/* The position goes first. Notes that reached past it would still count after the log had lost
 * those records, and the next owner would skip the new ones at their offsets. */
static void write_notes(struct task *task)
{
    struct group *group = CONTAINER_OF(task, struct group, progress.note);
    FOR_EACH_PARTITION(partition, group) {
        if (!partition->is_held)
            continue;
        if (partition->noteworthy_end > partition->noted_end)
            progress_flush(group, partition);
        if (journal_note(group->engine->journal, partition, committed_of(group, partition)))
            loop_post_after(group->engine->loop, task, NOTE_INTERVAL_MS);
    }
}

void progress_review(struct group *group, struct partition *partition)
{
    struct progress *progress = &group->progress;
    if (partition->has_news && !task_is_waiting(&progress->note))
        loop_post_after(group->engine->loop, &progress->note, NOTE_INTERVAL_MS);

    int64_t offset = partition_commit_offset(partition);
    if (offset <= partition->stored_offset || !can_store(group, partition))
        return;
    if (offset <= partition->noted_end || partition->check.position.count == 0)
        store(group, partition);
    else if (!task_is_waiting(&progress->store))
        loop_post_after(group->engine->loop, &progress->store, STORE_DELAY_MS);
}

static bool take_if_due(int64_t *last_ms, int64_t interval_ms)
{
    int64_t now_ms = clock_monotonic_ms();
    if (now_ms - *last_ms < interval_ms)
        return false;
    *last_ms = now_ms;
    return true;
}

void progress_repeat(struct group *group)
{
    bool notes_news = take_if_due(&group->progress.noted_ms, POSITION_INTERVAL_MS);
    bool notes_all = take_if_due(&group->progress.refreshed_ms, REFRESH_INTERVAL_MS);
    FOR_EACH_PARTITION(partition, group) {
        if (partition->stored_offset < 0 || !can_store(group, partition))
            continue;
        int64_t committed = committed_of(group, partition);
        int64_t offset = partition_commit_offset(partition);
        int64_t stored = partition->stored_offset;
        if (committed > offset)
            commit_by_hand(group, partition, offset);
        else if (committed < stored && kafka_member_timer_skips(group->member, partition->topic,
                                                                partition->number, stored))
            commit_by_hand(group, partition, stored);
        else if (committed < stored) /* A seek may have dropped it. */
            kafka_member_store(group->member, partition->topic, partition->number, stored);

        bool has_news = offset != partition->noted_offset ||
                        partition->check.position.end != partition->noted_end;
        if (partition->check.position.count > 0 && (notes_all || (notes_news && has_news)))
            note_position(group, partition);
    }
}

bool progress_is_unconfirmed(const struct group *group, const struct partition *partition)
{
    return can_store(group, partition) &&
           partition_commit_offset(partition) != committed_of(group, partition);
}

size_t progress_unconfirmed(const struct group *group)
{
    size_t count = 0;
    FOR_EACH_PARTITION(partition, group)
        count += progress_is_unconfirmed(group, partition);
    return count;
}

static void on_gap_audited(struct task *task)
{
    AUTO_FREE struct gap *gap = CONTAINER_OF(task, struct gap, audited);
    link_remove(&gap->link);
    loop_post(gap->group->engine->loop, &gap->group->progress.store);
}

/* No offset is stored until Kafka has acknowledged the event. */
void progress_audit_gap(struct group *group, const struct partition *partition, int64_t first,
                        int64_t last)
{
    log_warning("%s partition %d: offsets %" PRId64 " to %" PRId64 " were deleted before any "
                "worker had committed them; add workers, or lengthen the topic's retention",
                partition->topic, partition->number, first, last);
    AUTO_JSON struct json *event = audit_event_new("offsets_expired", clock_unix_ms());
    json_put_string(event, "topic", partition->topic);
    json_put_integer(event, "partition", partition->number);
    json_put_integer(event, "first_offset", first);
    json_put_integer(event, "last_offset", last);

    struct gap *gap = NEW(struct gap);
    *gap = (struct gap){ .audited.run = on_gap_audited, .group = group };
    list_append(&group->progress.gaps, &gap->link);
    sink_audit(group->engine->sink, event, &gap->audited);
}

/* librdkafka silently skips records that retention has deleted. If the group has no offset, they
 * may have run long ago, unless the fleet is new; and on a bound topic they were never requests. */
void progress_skip_to(struct group *group, struct partition *partition, int64_t offset)
{
    if (offset <= partition->next_offset)
        return;
    const struct policy *policy = policies_find(group->engine->policies, partition->topic);
    bool is_owed = partition->next_offset >= 0 ||
                   (group->origins->is_fleet_new && !(policy && policy->binding));
    int64_t first = partition->next_offset < 0 ? 0 : partition->next_offset;
    int64_t oldest = group_range(group, partition).first;
    int64_t end = oldest < offset ? oldest : offset;
    if (is_owed && first < end)
        progress_audit_gap(group, partition, first, end - 1);
    partition_skip_to(partition, offset);
}

void progress_init(struct group *group)
{
    group->progress.note.run = write_notes;
    group->progress.store.run = store_all;
}

void progress_done(struct group *group)
{
    task_cancel(&group->progress.note);
    task_cancel(&group->progress.store);
    LIST_FOR_EACH(gap, &group->progress.gaps, struct gap, link) {
        task_cancel(&gap->audited);
        free(gap);
    }
}
