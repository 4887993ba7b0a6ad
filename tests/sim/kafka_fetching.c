/* How a member of the consumer group gets its records, as librdkafka does it: fetched into a queue,
 * from which the worker polls them. */
#include <stdlib.h>

#include "tests/sim/checks.h"
#include "tests/sim/kafka_group.h"
#include "tests/sim/kernel.h"
#include "tests/sim/setup.h"

struct fetched {
    struct link link;
    int seat;
    struct kafka_record *record;
    bool is_end;
};

static void enqueue(struct kafka_member *member, int seat, const struct kafka_record *record,
                    bool is_end)
{
    struct fetched *fetched = NEW(struct fetched);
    *fetched =
        (struct fetched){ .seat = seat, .record = kafka_record_copy(record), .is_end = is_end };
    list_append(&member->queue, &fetched->link);
    descriptor_set_readable(member->descriptor);
}

/* Gives whether the partition has more. */
static bool fetch_partition(struct kafka_member *member, int seat)
{
    struct view *view = &member->views[seat];
    const struct log *log = seats[seat].log;
    if (view->fetch_offset > log->end) { /* auto.offset.reset=earliest */
        view->fetch_offset = 0;
        view->has_told_end = false;
    }
    view->range = (struct kafka_range){ 0, log->end };
    for (int i = 0; i < setup.records_per_fetch && view->fetch_offset < log->end; i++) {
        enqueue(member, seat, log->records[view->fetch_offset++], false);
        view->has_told_end = false;
    }
    if (view->fetch_offset < log->end)
        return true;
    if (!view->has_told_end)
        enqueue(member, seat,
                &(struct kafka_record){ log->topic->name, log->number, .offset = log->end }, true);
    view->has_told_end = true;
    return false;
}

static void fetch(void *subject)
{
    struct kafka_member *member = subject;
    if (member->process->has_ended || member->descriptor->is_closed)
        return;
    if (!cluster_is_reachable(member->process)) {
        member->was_interrupted = true;
        timeline_after(RETRY_US, fetch, member);
        return;
    }
    member->is_fetching = false;
    for (int i = 0; i < seat_count; i++)
        if (member->views[i].is_assigned && !member->views[i].is_paused)
            member->is_fetching |= fetch_partition(member, i);
    if (member->is_fetching)
        timeline_after(2 * cluster_latency_us(), fetch, member);
}

void member_fetch_soon(struct kafka_member *member)
{
    if (!member->is_fetching)
        timeline_after(cluster_latency_us(), fetch, member);
    member->is_fetching = true;
}

static void on_append(struct follower *follower)
{
    member_fetch_soon(CONTAINER_OF(follower, struct view, follower)->member);
}

void member_follow(struct kafka_member *member, struct cluster_topic *topic)
{
    struct follower *follower = &member->views[seat_of(topic->name, 0)].follower;
    follower->on_append = on_append;
    list_append(&topic->followers, &follower->link);
}

void member_move_to(struct kafka_member *member, int seat, int64_t offset)
{
    LIST_FOR_EACH(fetched, &member->queue, struct fetched, link) {
        if (fetched->seat != seat)
            continue;
        link_remove(&fetched->link);
        free(fetched->record);
        free(fetched);
    }
    struct view *view = &member->views[seat];
    view->fetch_offset = view->polled_offset = offset < 0 ? 0 : offset;
    view->has_told_end = false;
    member_fetch_soon(member);
}

int kafka_member_poll(struct kafka_member *member, struct kafka_record **ret_record,
                      bool *ret_is_end, struct error *err)
{
    (void)err;
    member->has_seen_change = member->has_change;
    if (member->is_expelled) /* It reads on until its next heartbeat tells it. */
        process_suffer(member->process, MISHAP_EXPULSION, now_us());
    AUTO_FREE struct fetched *fetched =
        member->has_change ? NULL : LIST_POP(&member->queue, struct fetched, link);
    *ret_record = fetched ? fetched->record : NULL;
    *ret_is_end = fetched && fetched->is_end;
    if (fetched && !fetched->is_end) {
        member->views[fetched->seat].polled_offset = fetched->record->offset + 1;
        check_polled(member->process, fetched->record);
    }
    return 0;
}

void kafka_member_pause(struct kafka_member *member, const struct kafka_partition *partitions,
                        size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int seat = seat_of(partitions[i].topic, partitions[i].partition);
        member->views[seat].is_paused = true;
        member_move_to(member, seat, member->views[seat].polled_offset);
    }
}

void kafka_member_resume(struct kafka_member *member, const struct kafka_partition *partitions,
                         size_t count)
{
    for (size_t i = 0; i < count; i++)
        member->views[seat_of(partitions[i].topic, partitions[i].partition)].is_paused = false;
    member_fetch_soon(member);
}

void kafka_member_seek(struct kafka_member *member, const struct kafka_partition *partitions,
                       size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int seat = seat_of(partitions[i].topic, partitions[i].partition);
        member->views[seat].stored = -1;
        member_move_to(member, seat, partitions[i].offset);
    }
}

struct kafka_range kafka_member_range(struct kafka_member *member, const char *topic,
                                      int32_t partition)
{
    return member->views[seat_of(topic, partition)].range;
}

bool kafka_member_was_interrupted(struct kafka_member *member)
{
    bool was_interrupted = member->was_interrupted;
    member->was_interrupted = false;
    return was_interrupted;
}
