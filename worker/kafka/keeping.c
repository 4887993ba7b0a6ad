/* Lets running records finish on this worker after their partition has moved, and waits for those
 * that other workers keep. worker/core/kept.h describes what the two sides share through Redis.
 *
 * A kept record has a lease. If its keeper dies, the lease ends, and the partition's owner takes
 * the record as any other. A keeper that cannot renew the lease kills an unguarded run that has a
 * key before the owner could go on with that key. */
#include <stdlib.h>

#include "shared/base/clock.h"
#include "worker/core/kept.h"
#include "worker/kafka/membership.h"

#define LOOK_INTERVAL_MS 250
#define RETRY_MS 250
#define RENEWALS_PER_LEASE 3
/* A keeper that Kafka takes no result from leaves the record to a worker that may fare better. */
#define PUBLISH_PATIENCE_MS (60 * MS_PER_SECOND)

/* One record that this worker keeps. It lasts until Redis knows how the record has ended. */
struct keep {
    struct group *group;
    struct link link;
    const struct ticket *ticket; /* NULL once the record has ended here. */
    struct journal_entry entry;
    int64_t written_ms; /* When the last write began. */
    int64_t ran_ms;     /* When the run was last seen to have no result yet. */
    bool is_writing;
    bool has_changed; /* Since the last write began. */
    struct task write, written, lapse;
};

static struct slice address_of(const struct ticket *const *ticket)
{
    return (struct slice){ (const char *)ticket, sizeof(const struct ticket *) };
}

static void keep_free(struct keep *keep)
{
    link_remove(&keep->link);
    task_cancel(&keep->write);
    task_cancel(&keep->written);
    task_cancel(&keep->lapse);
    journal_entry_done(&keep->entry);
    free(keep);
}

static void note_end(struct keep *keep, bool is_finished)
{
    struct keeping *keeping = &keep->group->keeping;
    keep->entry.lease_ms = 0;
    keep->entry.is_finished = is_finished;
    keep->entry.attempts = keep->ticket->past.attempts;
    map_remove(&keeping->by_ticket, address_of(&keep->ticket));
    keep->ticket = NULL;
    keep->ran_ms = clock_monotonic_ms();
    keep->has_changed = true;
    list_append(&keeping->unconfirmed, &keep->link);
    task_cancel(&keep->lapse);
}

static void write_now(struct keep *keep)
{
    if (keep->is_writing)
        return;
    task_cancel(&keep->write);
    keep->written_ms = clock_monotonic_ms();
    keep->is_writing = true;
    keep->has_changed = false;
    journal_keep(keep->group->engine->journal, &keep->entry, &keep->written);
}

static void on_write_due(struct task *task)
{
    struct keep *keep = CONTAINER_OF(task, struct keep, write);
    if (keep->ticket && !keep->ticket->is_publishing)
        keep->ran_ms = clock_monotonic_ms();
    else if (keep->ticket && clock_monotonic_ms() - keep->ran_ms > PUBLISH_PATIENCE_MS)
        note_end(keep, false);
    write_now(keep);
}

/* The lease began no earlier than the write. Killing a run takes a moment, so that comes early. */
static void on_renewed(struct keep *keep)
{
    struct loop *loop = keep->group->engine->loop;
    int64_t lease_ms = keep->entry.lease_ms;
    int64_t age_ms = clock_monotonic_ms() - keep->written_ms;
    list_append(&keep->group->keeping.confirmed, &keep->link);
    loop_post_after(loop, &keep->write, lease_ms / RENEWALS_PER_LEASE - age_ms);
    loop_post_after(loop, &keep->lapse, lease_ms - lease_ms / 10 - age_ms);
}

/* A lease after the record's end, the partition's owner has stopped waiting for the news. */
static bool is_out_of_date(const struct keep *keep)
{
    return clock_monotonic_ms() - keep->ran_ms > keep->group->engine->receipts->lease_ms;
}

static void on_written(struct task *task)
{
    struct keep *keep = CONTAINER_OF(task, struct keep, written);
    struct group *group = keep->group;
    keep->is_writing = false;
    if (keep->has_changed)
        write_now(keep);
    else if (!keep->ticket && (keep->entry.is_written || is_out_of_date(keep)))
        keep_free(keep);
    else if (keep->entry.is_written)
        on_renewed(keep);
    else
        loop_post_after(group->engine->loop, &keep->write, RETRY_MS);
    loop_post(group->engine->loop, &group->review);
}

/* Two runs of a record without a key may overlap, and a guarded run has its receipt. */
static void on_lapse(struct task *task)
{
    const struct keep *keep = CONTAINER_OF(task, struct keep, lapse);
    if (keep->entry.key_field)
        engine_stop_unguarded(keep->group->engine, keep->ticket);
}

static void begin_keep(struct group *group, const struct ticket *ticket)
{
    struct keep *keep = NEW(struct keep);
    *keep = (struct keep){
        .group = group,
        .ticket = ticket,
        .entry = journal_entry_of(ticket, group->engine->receipts->lease_ms),
        .ran_ms = clock_monotonic_ms(),
        .write.run = on_write_due,
        .written.run = on_written,
        .lapse.run = on_lapse,
    };
    map_put(&group->keeping.by_ticket, address_of(&ticket), keep);
    list_append(&group->keeping.unconfirmed, &keep->link);
    loop_post_after(group->engine->loop, &keep->lapse, KEEPING_PATIENCE_MS);
    write_now(keep);
}

void keeping_detach(struct group *group, struct partition *partition)
{
    LIST_FOR_EACH(ticket, &partition->tickets, struct ticket, in_partition)
        if (ticket->is_out)
            begin_keep(group, ticket);
    partition_detach(partition);
}

static void on_late_return(const struct ticket *ticket, bool is_finished, void *context)
{
    const struct group *group = context;
    struct keep *keep = map_get(&group->keeping.by_ticket, address_of(&ticket));
    if (!keep)
        return;
    note_end(keep, is_finished);
    write_now(keep);
}

void keeping_renew(struct group *group)
{
    MAP_FOR_EACH(keep, &group->keeping.by_ticket, struct keep)
        write_now(keep);
}

void keeping_end(struct group *group)
{
    MAP_FOR_EACH(keep, &group->keeping.by_ticket, struct keep)
        on_late_return(keep->ticket, false, group);
}

/* The side of the partition's owner. */

/* Once Redis has been silent for a lease, every keeper that shares the outage has lost its lease.
 */
static void look(struct task *task)
{
    struct group *group = CONTAINER_OF(task, struct group, keeping.look);
    const struct engine *engine = group->engine;
    FOR_EACH_PARTITION(partition, group)
        if (partition->kept.count > 0)
            journal_look(engine->journal, partition, engine->receipts->lease_ms,
                         &group->keeping.looked);
}

static void on_looked(struct task *task)
{
    struct group *group = CONTAINER_OF(task, struct group, keeping.looked);
    FOR_EACH_PARTITION(partition, group)
        if (partition->kept.count > 0)
            keeping_await(group);
    engine_wake(group->engine);
}

void keeping_await(struct group *group)
{
    if (!task_is_waiting(&group->keeping.look))
        loop_post_after(group->engine->loop, &group->keeping.look, LOOK_INTERVAL_MS);
}

void keeping_init(struct group *group)
{
    group->keeping = (struct keeping){ .look.run = look, .looked.run = on_looked };
    group->engine->window.on_late_return = on_late_return;
    group->engine->window.context = group;
}

void keeping_done(struct group *group)
{
    struct keeping *keeping = &group->keeping;
    group->engine->window.on_late_return = NULL;
    LIST_FOR_EACH(keep, &keeping->unconfirmed, struct keep, link)
        keep_free(keep);
    LIST_FOR_EACH(keep, &keeping->confirmed, struct keep, link)
        keep_free(keep);
    map_done(&keeping->by_ticket);
    task_cancel(&keeping->look);
    task_cancel(&keeping->looked);
}
