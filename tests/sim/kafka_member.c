/* The consumer group: its coordinator, and each member as librdkafka shows it. Rebalances are
 * cooperative. A member learns of them by its heartbeat, and a partition gets its next owner only
 * once the last has given it up or has been expelled. */
#include <inttypes.h>
#include <stdlib.h>

#include "shared/base/text.h"
#include "shared/kafka/member.h"
#include "tests/sim/chance.h"
#include "tests/sim/checks.h"
#include "tests/sim/faults.h"
#include "tests/sim/kafka.h"
#include "tests/sim/kernel.h"
#include "tests/sim/setup.h"
#include "tests/sim/trace.h"

#define HEARTBEAT_US (500 * MILLISECONDS) /* Stored offsets are committed as often. */
#define RETRY_US (100 * MILLISECONDS)
#define SEATS (4 * PARTITIONS_MOST)

/* A partition, as the coordinator sees it. */
struct seat {
    struct log *log;
    bool is_companion; /* It goes with the first seat. */
    struct kafka_member *owner, *heir;
};

/* The same partition, as one member sees it. */
struct view {
    struct follower follower;
    struct kafka_member *member;
    bool is_assigned, is_paused, has_told_end;
    int64_t fetch_offset;
    int64_t polled_offset; /* After the last record that was polled. */
    struct kafka_range range;
    int64_t stored, of_group, own_commit; /* Each is -1 if there is none. */
};

struct fetched {
    struct link link;
    int seat;
    struct kafka_record *record;
    bool is_end;
};

struct kafka_member {
    struct link in_group;
    struct process *process;
    struct descriptor *descriptor;
    struct view views[SEATS];
    struct list queue;
    bool is_fetching, was_interrupted, is_leaving, is_expelled;
    int64_t heard_us;
    int generation; /* The last for which it had an assignment. */

    bool has_change, has_seen_change;
    struct kafka_change change;
    struct kafka_partition changing[SEATS];
};

static struct {
    struct seat seats[SEATS];
    int seat_count, generation;
    struct list members;
    int64_t refuses_commits_until_us;
} group;

static int seat_of(const char *topic, int32_t partition)
{
    const struct log *log = &cluster_topic(topic)->logs[partition];
    for (int i = 0; i < group.seat_count; i++)
        if (group.seats[i].log == log)
            return i;
    group.seats[group.seat_count].log = &cluster_topic(topic)->logs[partition];
    return group.seat_count++;
}

/* The coordinator. */

static int count_inheritance(const struct kafka_member *member)
{
    int count = 0;
    for (int i = 0; i < group.seat_count; i++)
        count += group.seats[i].heir == member && !group.seats[i].is_companion;
    return count;
}

/* Sticky: a partition moves only if that evens the members out. */
static void plan_assignment(void)
{
    group.generation++;
    for (struct seat *seat = group.seats; seat < group.seats + group.seat_count; seat++) {
        if (seat->heir && !seat->heir->in_group.list)
            seat->heir = NULL;
        LIST_FOR_EACH(member, &group.members, struct kafka_member, in_group)
            if (!seat->heir || count_inheritance(member) + 1 < count_inheritance(seat->heir))
                seat->heir = member;
    }
}

void group_shuffle(void)
{
    group.generation++;
    for (int i = 0; i < group.seat_count; i++) {
        struct seat *one = &group.seats[i], *other = &group.seats[chance_index(i + 1)];
        struct kafka_member *heir = one->heir;
        one->heir = other->heir;
        other->heir = heir;
    }
}

void group_move(const struct log *log)
{
    struct seat *seat = &group.seats[seat_of(log->topic->name, log->number)];
    group.generation++;
    LIST_FOR_EACH(member, &group.members, struct kafka_member, in_group)
        if (member != seat->owner)
            seat->heir = member;
}

static void remove_member(struct kafka_member *member)
{
    for (int i = 0; i < group.seat_count; i++)
        if (group.seats[i].owner == member)
            group.seats[i].owner = NULL;
    link_remove(&member->in_group);
    plan_assignment();
}

static void expel(struct kafka_member *member)
{
    trace_headline("kafka", "expels %s, whose session is over", member->process->name);
    process_suffer(member->process, MISHAP_EXPULSION, now_us());
    member->is_expelled = true;
    remove_member(member);
}

const struct process *group_owner(const struct log *log)
{
    const struct kafka_member *owner = group.seats[seat_of(log->topic->name, log->number)].owner;
    return owner ? owner->process : NULL;
}

void group_refuse_commits(int64_t until_us)
{
    group.refuses_commits_until_us = until_us;
}

void group_interrupt(void)
{
    LIST_FOR_EACH(member, &group.members, struct kafka_member, in_group) {
        member->was_interrupted = true;
        member->views[0].follower.on_append(&member->views[0].follower);
    }
}

/* Commits. */

static void commit(struct kafka_member *member, int seat, int64_t offset)
{
    struct log *log = group.seats[seat].log;
    bool is_refused = now_us() < group.refuses_commits_until_us;
    if (is_refused)
        tally(TALLY_COMMIT_REFUSED);
    if (is_refused || member->is_expelled || !cluster_is_reachable(member->process)) {
        process_suffer(member->process, MISHAP_REFUSED_COMMIT, now_us());
        return;
    }
    trace_detail(member->process->name, "commits %s/%d at %" PRId64, log->topic->name, log->number,
                 offset);
    check_commit(member->process, log, offset);
    log->committed = member->views[seat].of_group = member->views[seat].own_commit = offset;
    descriptor_set_readable(member->descriptor);
}

static void commit_stored(struct kafka_member *member, int seat)
{
    const struct view *view = &member->views[seat];
    if (view->is_assigned && view->stored > view->own_commit)
        commit(member, seat, view->stored);
}

void kafka_member_store(struct kafka_member *member, const char *topic, int32_t partition,
                        int64_t offset)
{
    member->views[seat_of(topic, partition)].stored = offset;
}

bool kafka_member_timer_skips(const struct kafka_member *member, const char *topic,
                              int32_t partition, int64_t offset)
{
    return offset <= member->views[seat_of(topic, partition)].own_commit;
}

void kafka_member_commit(struct kafka_member *member, const char *topic, int32_t partition,
                         int64_t offset)
{
    commit(member, seat_of(topic, partition), offset);
}

int64_t kafka_member_committed(const struct kafka_member *member, const char *topic,
                               int32_t partition)
{
    return member->views[seat_of(topic, partition)].of_group;
}

/* Fetching. */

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
    const struct log *log = group.seats[seat].log;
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
    for (int i = 0; i < group.seat_count; i++)
        if (member->views[i].is_assigned && !member->views[i].is_paused)
            member->is_fetching |= fetch_partition(member, i);
    if (member->is_fetching)
        timeline_after(2 * cluster_latency_us(), fetch, member);
}

static void fetch_soon(struct kafka_member *member)
{
    if (!member->is_fetching)
        timeline_after(cluster_latency_us(), fetch, member);
    member->is_fetching = true;
}

static void on_append(struct follower *follower)
{
    fetch_soon(CONTAINER_OF(follower, struct view, follower)->member);
}

/* Drops what was fetched and not polled. */
static void move_to(struct kafka_member *member, int seat, int64_t offset)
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
    fetch_soon(member);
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
        move_to(member, seat, member->views[seat].polled_offset);
    }
}

void kafka_member_resume(struct kafka_member *member, const struct kafka_partition *partitions,
                         size_t count)
{
    for (size_t i = 0; i < count; i++)
        member->views[seat_of(partitions[i].topic, partitions[i].partition)].is_paused = false;
    fetch_soon(member);
}

void kafka_member_seek(struct kafka_member *member, const struct kafka_partition *partitions,
                       size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int seat = seat_of(partitions[i].topic, partitions[i].partition);
        member->views[seat].stored = -1;
        move_to(member, seat, partitions[i].offset);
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

/* Rebalances. */

static bool is_part_of(enum change_kind kind, const struct kafka_member *member, int index)
{
    const struct seat *seat = &group.seats[index];
    bool is_heir = (seat->is_companion ? group.seats : seat)->heir == member && !member->is_leaving;
    if (kind == CHANGE_ASSIGN)
        return is_heir && !seat->owner;
    return member->views[index].is_assigned && (kind == CHANGE_LOSE || !is_heir);
}

/* Gives whether there is a change of that kind. Each rebalance ends with an assignment, even an
 * empty one. */
static bool offer_change(struct kafka_member *member, enum change_kind kind)
{
    static const char *const verbs[] = { "is given", "has to give up", "has lost" };
    AUTO_BUFFER struct buffer names = { 0 };
    member->change = (struct kafka_change){ kind, member->changing, 0 };
    for (int i = 0; i < group.seat_count; i++) {
        const struct log *log = group.seats[i].log;
        if (!is_part_of(kind, member, i))
            continue;
        member->changing[member->change.count++] =
            (struct kafka_partition){ log->topic->name, log->number, -1, -1 };
        buffer_printf(&names, " %s/%d", log->topic->name, log->number);
        if (kind == CHANGE_ASSIGN)
            group.seats[i].owner = member;
    }
    if (member->change.count > 0)
        trace_headline(member->process->name, "%s%s", verbs[kind], names.data);
    else if (kind != CHANGE_ASSIGN || member->generation == group.generation)
        return false;
    if (kind == CHANGE_ASSIGN)
        member->generation = group.generation;
    member->has_change = true;
    faults_notice(MOMENT_REBALANCE, member->process);
    descriptor_set_readable(member->descriptor);
    return true;
}

static void follow_coordinator(struct kafka_member *member)
{
    if (member->is_expelled && offer_change(member, CHANGE_LOSE))
        return;
    member->is_expelled = false;
    if (offer_change(member, CHANGE_REVOKE) || !cluster_is_reachable(member->process))
        return;
    if (member->is_leaving) {
        if (member->in_group.list)
            remove_member(member);
        return;
    }
    if (!member->in_group.list) {
        list_append(&group.members, &member->in_group);
        member->process->has_served = true;
        plan_assignment();
    }
    offer_change(member, CHANGE_ASSIGN);
}

static void beat(void *subject)
{
    struct kafka_member *member = subject;
    if (member->in_group.list && now_us() > member->heard_us + setup.session_us)
        expel(member);
    bool is_gone = member->process->has_ended || member->descriptor->is_closed;
    if (!is_gone || member->in_group.list)
        timeline_after(HEARTBEAT_US, beat, member);
    if (is_gone || !process_is_running(member->process))
        return;

    bool is_heard = cluster_is_reachable(member->process);
    if (is_heard)
        member->heard_us = now_us();
    for (int i = 0; i < group.seat_count; i++)
        commit_stored(member, i);
    /* A member that is cut off knows by its own clock that its session is over. */
    if (!member->has_change && (is_heard || member->is_expelled))
        follow_coordinator(member);
}

struct kafka_change *kafka_member_change(struct kafka_member *member)
{
    return member->has_seen_change ? &member->change : NULL;
}

int kafka_member_locate(struct kafka_member *member, struct error *err)
{
    if (member->change.count > 0 && cluster_round_trip(NULL, err) < 0)
        return -1;
    for (struct kafka_partition *each = member->changing;
         each < member->changing + member->change.count; each++)
        each->offset = each->committed =
            cluster_topic(each->topic)->logs[each->partition].committed;
    return 0;
}

void kafka_member_settle(struct kafka_member *member)
{
    enum change_kind kind = member->change.kind;
    for (const struct kafka_partition *each = member->changing;
         each < member->changing + member->change.count; each++) {
        int seat = seat_of(each->topic, each->partition);
        struct view *view = &member->views[seat];
        if (kind == CHANGE_REVOKE)
            commit_stored(member, seat);
        if (kind == CHANGE_LOSE)
            group.seats[seat].log->lost_us = now_us();
        if (kind == CHANGE_ASSIGN)
            view->of_group = each->committed;
        else if (group.seats[seat].owner == member)
            group.seats[seat].owner = NULL;
        view->is_assigned = kind == CHANGE_ASSIGN;
        view->stored = -1;
        view->range = (struct kafka_range){ -1, -1 };
        move_to(member, seat, each->offset);
    }
    member->has_change = member->has_seen_change = false;
}

/* Joining and leaving. */

static void subscribe(struct kafka_member *member, struct cluster_topic *topic)
{
    for (int32_t i = 0; i < topic->count; i++)
        member->views[seat_of(topic->name, i)] = (struct view){ .follower.on_append = on_append,
                                                                .member = member,
                                                                .range = { -1, -1 },
                                                                .stored = -1,
                                                                .of_group = -1,
                                                                .own_commit = -1 };
    list_append(&topic->followers, &member->views[seat_of(topic->name, 0)].follower.link);
}

int kafka_member_open(const struct kafka_options *options, const char *name,
                      const struct strings *topics, struct kafka_member **ret_member,
                      struct error *err)
{
    (void)name;
    if (cluster_round_trip(options, err) < 0)
        return -1;
    struct kafka_member *member = *ret_member = NEW(struct kafka_member);
    member->process = current_process();
    member->descriptor = descriptor_new(NULL);
    for (size_t i = 0; i < topics->count; i++)
        subscribe(member, cluster_topic(topics->items[i]));
    timeline_after(chance_between(MILLISECONDS, HEARTBEAT_US), beat, member);
    return 0;
}

int kafka_member_add_companion(struct kafka_member *member, const char *topic, struct error *err)
{
    (void)err;
    subscribe(member, cluster_topic(topic));
    group.seats[seat_of(topic, 0)].is_companion = true;
    return 0;
}

void kafka_member_unsubscribe(struct kafka_member *member)
{
    member->is_leaving = true;
}

bool kafka_member_close(struct kafka_member *member, int timeout_ms)
{
    member->is_leaving = true;
    int64_t deadline_us = now_us() + timeout_ms * MILLISECONDS;
    while (!cluster_is_reachable(member->process) && now_us() < deadline_us)
        thread_sleep(RETRY_US);
    for (int i = 0; i < group.seat_count; i++)
        commit_stored(member, i);
    descriptor_close(member->descriptor);
    if (!cluster_is_reachable(member->process))
        return false;
    remove_member(member);
    return true;
}

int kafka_member_fd(const struct kafka_member *member)
{
    return member->descriptor->fd;
}

void kafka_member_clear_fd(struct kafka_member *member)
{
    member->descriptor->is_readable = false;
}
