/* The consumer group: its coordinator, and each member as librdkafka shows it. Rebalances are
 * cooperative. A member learns of them by its heartbeat, and a partition gets its next owner only
 * once the last has given it up or has been expelled. */
#include "tests/sim/kafka_group.h"

#include <inttypes.h>

#include "tests/sim/chance.h"
#include "tests/sim/checks.h"
#include "tests/sim/faults.h"
#include "tests/sim/kernel.h"
#include "tests/sim/setup.h"
#include "tests/sim/trace.h"

#define HEARTBEAT_US (500 * MILLISECONDS) /* Stored offsets are committed as often. */

struct seat seats[SEATS];
int seat_count;

static struct {
    int generation;
    struct list members;
    int64_t refuses_commits_until_us;
} coordinator;

int seat_of(const char *topic, int32_t partition)
{
    const struct log *log = &cluster_topic(topic)->logs[partition];
    for (int i = 0; i < seat_count; i++)
        if (seats[i].log == log)
            return i;
    seats[seat_count].log = &cluster_topic(topic)->logs[partition];
    return seat_count++;
}

/* The coordinator. */

static int count_inheritance(const struct kafka_member *member)
{
    int count = 0;
    for (int i = 0; i < seat_count; i++)
        count += seats[i].heir == member && !seats[i].carrier;
    return count;
}

static bool can_inherit(const struct kafka_member *member, const struct seat *seat)
{
    return member && member->in_group.list && member->views[seat - seats].is_subscribed;
}

/* Sticky: a partition moves only if that evens the members out. */
static void plan_assignment(void)
{
    coordinator.generation++;
    for (struct seat *seat = seats; seat < seats + seat_count; seat++) {
        if (!can_inherit(seat->heir, seat))
            seat->heir = NULL;
        LIST_FOR_EACH(member, &coordinator.members, struct kafka_member, in_group)
            if (can_inherit(member, seat) &&
                (!seat->heir || count_inheritance(member) + 1 < count_inheritance(seat->heir)))
                seat->heir = member;
    }
}

void coordinator_shuffle(void)
{
    coordinator.generation++;
    for (int i = 0; i < seat_count; i++) {
        struct seat *one = &seats[i], *other = &seats[chance_index(i + 1)];
        struct kafka_member *heir = one->heir;
        if (!can_inherit(heir, other) || !can_inherit(other->heir, one))
            continue;
        one->heir = other->heir;
        other->heir = heir;
    }
}

void coordinator_move(const struct log *log)
{
    struct seat *seat = &seats[seat_of(log->topic->name, log->number)];
    coordinator.generation++;
    LIST_FOR_EACH(member, &coordinator.members, struct kafka_member, in_group)
        if (member != seat->owner && can_inherit(member, seat))
            seat->heir = member;
}

static void remove_member(struct kafka_member *member)
{
    for (int i = 0; i < seat_count; i++)
        if (seats[i].owner == member)
            seats[i].owner = NULL;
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

const struct process *coordinator_owner(const struct log *log)
{
    const struct kafka_member *owner = seats[seat_of(log->topic->name, log->number)].owner;
    return owner ? owner->process : NULL;
}

void coordinator_refuse_commits(int64_t until_us)
{
    coordinator.refuses_commits_until_us = until_us;
}

void coordinator_interrupt(void)
{
    LIST_FOR_EACH(member, &coordinator.members, struct kafka_member, in_group) {
        member->was_interrupted = true;
        member_fetch_soon(member);
    }
}

/* Commits. */

static void commit(struct kafka_member *member, int seat, int64_t offset)
{
    struct log *log = seats[seat].log;
    bool is_refused = now_us() < coordinator.refuses_commits_until_us;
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

/* Rebalances. */

static bool is_part_of(enum change_kind kind, const struct kafka_member *member, int index)
{
    const struct seat *seat = &seats[index];
    bool is_heir = (seat->carrier ? seat->carrier : seat)->heir == member && !member->is_leaving;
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
    for (int i = 0; i < seat_count; i++) {
        const struct log *log = seats[i].log;
        if (!is_part_of(kind, member, i))
            continue;
        member->changing[member->change.count++] =
            (struct kafka_partition){ log->topic->name, log->number, -1, -1 };
        buffer_printf(&names, " %s/%d", log->topic->name, log->number);
        if (kind == CHANGE_ASSIGN)
            seats[i].owner = member;
    }
    if (member->change.count > 0)
        trace_headline(member->process->name, "%s%s", verbs[kind], names.data);
    else if (kind != CHANGE_ASSIGN || member->generation == coordinator.generation)
        return false;
    if (kind == CHANGE_ASSIGN)
        member->generation = coordinator.generation;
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
        list_append(&coordinator.members, &member->in_group);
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
    for (int i = 0; i < seat_count; i++)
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
        if (kind == CHANGE_ASSIGN)
            seats[seat].log->moved_us = now_us();
        if (kind == CHANGE_LOSE)
            seats[seat].log->lost_us = now_us();
        if (kind == CHANGE_ASSIGN)
            view->of_group = each->committed;
        else if (seats[seat].owner == member)
            seats[seat].owner = NULL;
        view->is_assigned = kind == CHANGE_ASSIGN;
        view->stored = -1;
        view->range = (struct kafka_range){ -1, -1 };
        member_move_to(member, seat, each->offset);
    }
    member->has_change = member->has_seen_change = false;
}

/* Joining and leaving. */

static void subscribe(struct kafka_member *member, struct cluster_topic *topic)
{
    for (int32_t i = 0; i < topic->count; i++)
        member->views[seat_of(topic->name, i)] = (struct view){ .member = member,
                                                                .is_subscribed = true,
                                                                .range = { -1, -1 },
                                                                .stored = -1,
                                                                .of_group = -1,
                                                                .own_commit = -1 };
    member_follow(member, topic);
}

int kafka_member_open(const struct kafka_options *options, const char *group,
                      const struct strings *topics, struct kafka_member **ret_member,
                      struct error *err)
{
    (void)group;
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

/* The simulated topic has only those partitions whose carriers exist. */
int kafka_member_add_companion(struct kafka_member *member, const char *topic,
                               const int32_t *carriers, int32_t count, struct error *err)
{
    (void)err;
    subscribe(member, cluster_topic(topic));
    for (int32_t i = 0; i < count && i < cluster_topic(topic)->count; i++)
        seats[seat_of(topic, i)].carrier = &seats[seat_of(seats[0].log->topic->name, carriers[i])];
    return 0;
}

/* A worker starts with all topics, so it has a view of each seat. */
int kafka_member_subscribe(struct kafka_member *member, const struct strings *topics,
                           struct error *err)
{
    (void)err;
    for (int i = 0; i < seat_count; i++)
        member->views[i].is_subscribed =
            seats[i].carrier || strings_contain(topics, seats[i].log->topic->name);
    plan_assignment();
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
    for (int i = 0; i < seat_count; i++)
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
