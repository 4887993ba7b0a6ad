/* Takes the records that partitions deliver, and starts and stops their fetching. */
#include <stdlib.h>

#include "shared/base/clock.h"
#include "worker/core/budget.h"
#include "worker/kafka/membership.h"

#define WATCH_INTERVAL_MS 400
/* A fetch costs the broker and the worker something for each partition that it names, and brings
 * only a few large records. So under a backlog of large records, many partitions take turns. */
#define LARGE_RECORD_BYTES (8 * KIB)
#define MANY_PARTITIONS 96
#define BACKLOG_RECORDS 64
#define THIN_INTERVAL_MS 50
#define REST_MS 800
#define LATE_CHECKS_PER_WATCH 16

static struct kafka_partition place_of(const struct group *group, const struct partition *partition)
{
    int64_t offset = check_seek_offset(&partition->check, partition->next_offset,
                                       group_range(group, partition).first);
    return (struct kafka_partition){ partition->topic, partition->number, .offset = offset };
}

static int64_t count_unread(const struct group *group, const struct partition *partition)
{
    struct kafka_range range = group_range(group, partition);
    int64_t next = partition->next_offset > range.first ? partition->next_offset : range.first;
    return partition->is_at_end || range.end < next ? 0 : range.end - next;
}

static bool is_fetch_crowded(const struct group *group)
{
    size_t fetching = 0;
    int64_t unread = 0;
    FOR_EACH_PARTITION(partition, group) {
        if (!check_is_stopped(&partition->check)) {
            fetching++;
            unread += count_unread(group, partition);
        }
    }
    return fetching > MANY_PARTITIONS && unread >= BACKLOG_RECORDS;
}

/* Partitions with a backlog queue for their turn, and those without one rest. */
static void thin_out(struct group *group, const struct kafka_record *large)
{
    int64_t now_ms = clock_monotonic_ms();
    if (now_ms - group->fetching.thinned_ms < THIN_INTERVAL_MS)
        return;
    group->fetching.thinned_ms = now_ms;
    if (!is_fetch_crowded(group))
        return;
    if (group->fetching.resting.count == 0)
        group->fetching.woken_ms = now_ms;
    FOR_EACH_PARTITION(partition, group) {
        if (check_is_stopped(&partition->check) || partition->credit > 0)
            continue;
        if (partition->is_at_end) {
            partition->check.reading = READING_RESTING;
            partition_set_aside(partition, &group->fetching.resting);
        } else if (count_unread(group, partition) > 0) {
            partition->check.reading = READING_STOPPED;
            budget_enqueue(partition, large);
        }
    }
}

static void take_record(struct group *group, struct partition *partition,
                        struct kafka_record *record)
{
    bool is_admitted =
        delayed_make_way(group, partition, record) && budget_admit(partition, record);
    if (!is_admitted)
        partition->check.reading = READING_STOPPED;
    if (record->value.size >= LARGE_RECORD_BYTES)
        thin_out(group, record);
    if (is_admitted)
        partition_offer(partition, record, clock_monotonic_us());
    else
        free(record);
    if (partition_wants_pause(partition))
        partition->check.reading = READING_STOPPED;
}

bool fetching_take(struct group *group, struct kafka_record *record, bool is_end)
{
    AUTO_FREE struct kafka_record *owned = record;
    if (kafka_member_was_interrupted(group->member))
        fetching_restart(group);
    struct partition *partition =
        window_find(&group->engine->window, record->topic, record->partition);
    if (!partition)
        return true;
    partition->is_heard = true;
    /* A worker that is leaving no longer holds the partition, and may have ended its trail. */
    if (check_is_stopped(&partition->check) || !partition->is_held)
        return true;

    bool is_usual = partition->check.reading == READING_ON && !is_end;
    const struct arrival arrival = {
        .record = is_end ? NULL : record,
        .offset = record->offset,
        .is_under_notes = partition->handover.notes != NULL,
        .first_offset = is_usual ? -1 : group_range(group, partition).first,
        .unix_ms = clock_unix_ms(),
    };
    enum check_move move = check_judge(&partition->check, partition->next_offset, &arrival);
    partition->is_at_end = is_end && move == CHECK_TAKE;
    switch (move) {
    case CHECK_IGNORE:
        break;
    case CHECK_TAKE:
        progress_skip_to(group, partition, record->offset);
        if (is_end) {
            partition_set_credit(partition, 0, false);
            progress_review(group, partition);
        } else {
            take_record(group, partition, TAKE(owned));
        }
        break;
    case CHECK_SEEK:
        kafka_member_seek(group->member, (struct kafka_partition[]){ place_of(group, partition) },
                          1);
        break;
    case CHECK_SEARCH:
    case CHECK_CHANGED:
        recheck_begin(group, partition, move == CHECK_CHANGED);
        break;
    }
    return !check_is_stopped(&partition->check);
}

struct places {
    struct kafka_partition *items;
    size_t count;
};

void fetching_review(struct group *group, struct partition **partitions, size_t count)
{
    AUTO_FREE struct kafka_partition *space = memory_zeroed(3 * count + 1, sizeof *space);
    struct places pauses = { space, 0 };
    struct places resumes = { space + count, 0 };
    struct places seeks = { space + 2 * count, 0 };
    for (size_t i = 0; i < count; i++) {
        struct partition *partition = partitions[i];
        bool wants_pause = partition_wants_pause(partition);
        if (wants_pause) {
            partition_set_credit(partition, 0, false);
            if (!check_is_stopped(&partition->check))
                partition->check.reading = READING_STOPPED;
        } else if (check_is_stopped(&partition->check)) {
            check_start(&partition->check, group_range(group, partition).first);
            partition->is_at_end = false;
            seeks.items[seeks.count++] = place_of(group, partition);
        }
        struct places *changes = wants_pause ? &pauses : &resumes;
        if (wants_pause != partition->is_paused)
            changes->items[changes->count++] = place_of(group, partition);
        partition->is_paused = wants_pause;
    }
    /* Pausing and resuming wait for another thread, so each is done once for all. */
    if (pauses.count > 0)
        kafka_member_pause(group->member, pauses.items, pauses.count);
    if (resumes.count > 0)
        kafka_member_resume(group->member, resumes.items, resumes.count);
    if (seeks.count > 0)
        kafka_member_seek(group->member, seeks.items, seeks.count);
}

/* A partition that has delivered nothing yet is checked anyway, and may not accept a seek. */
static void restart(struct partition *partition, enum reading stopped)
{
    if (!partition->is_heard && !check_is_stopped(&partition->check))
        return;
    partition->check.reading = stopped;
    if (!partition->in_aside.list)
        partition_set_aside(partition, NULL);
}

static bool is_idle(const struct partition *partition)
{
    enum reading reading = partition->check.reading;
    return reading == READING_RESTING || reading == READING_WOKEN ||
           (reading == READING_ON && partition->is_at_end);
}

/* A check fetches a whole batch again, and many at once would crowd out new records. So with many
 * partitions, the idle ones are checked when they have something new, or else by check_late(). */
void fetching_restart(struct group *group)
{
    const struct list *all = &group->engine->window.all;
    LIST_FOR_EACH(partition, all, struct partition, in_all) {
        bool can_wait = all->count > MANY_PARTITIONS && is_idle(partition);
        restart(partition, can_wait ? READING_RESTING : READING_STOPPED);
    }
    loop_post(group->engine->loop, &group->review);
}

static bool has_failed_fetch(const struct group *group, const struct partition *partition)
{
    enum reading reading = partition->check.reading;
    return (reading == READING_ON || reading == READING_WOKEN || reading == READING_SAMPLING) &&
           group_range(group, partition).end < partition->next_offset;
}

/* Checks a few idle partitions, as a log that was replaced by one of the same length looks idle. */
static void check_late(struct group *group)
{
    size_t left = LATE_CHECKS_PER_WATCH;
    FOR_EACH_PARTITION(partition, group) {
        if (left > 0 && partition->check.reading == READING_WOKEN) {
            restart(partition, READING_STOPPED);
            left--;
        }
    }
}

/* librdkafka does not report a failed fetch, such as that of a deleted topic. But the partition's
 * range is then unknown for MEMBER_BACKOFF_MS, so looking more often than that cannot miss it. */
bool fetching_watch(struct group *group)
{
    struct fetching *fetching = &group->fetching;
    int64_t now_ms = clock_monotonic_ms();
    int64_t unwatched_ms = now_ms - fetching->watched_ms;
    if (kafka_member_was_interrupted(group->member) || unwatched_ms >= MEMBER_BACKOFF_MS)
        fetching_restart(group);
    if (unwatched_ms < WATCH_INTERVAL_MS)
        return false;

    fetching->watched_ms = now_ms;
    FOR_EACH_PARTITION(partition, group) {
        if (has_failed_fetch(group, partition))
            restart(partition, READING_STOPPED);
        budget_expire(partition, now_ms);
    }
    if (now_ms - fetching->thinned_ms >= REST_MS) /* No large record has come for a while. */
        check_late(group);
    if (now_ms - fetching->woken_ms >= REST_MS) {
        fetching->woken_ms = now_ms;
        LIST_FOR_EACH(partition, &fetching->resting, struct partition, in_aside)
            partition_set_aside(partition, NULL);
    }
    return true;
}

void fetching_release(struct group *group, struct partition *partition)
{
    const struct kafka_partition place = { partition->topic, partition->number, .offset = -1 };
    if (partition->is_paused)
        kafka_member_resume(group->member, &place, 1);
    partition->is_paused = false;
}
