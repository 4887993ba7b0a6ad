/* Hands all partitions over while their runs go on, as a worker does when it is told to stop.
 *
 * The worker keeps each record that is running: it says so in the journal, and publishes the result
 * itself. The partition's next owner, if there is one, holds back that record and the later ones of
 * its key until the journal says that it is finished. If the worker dies instead, its journal entry
 * expires like a lease, and the owner takes the record as any other. */
#include "shared/base/clock.h"
#include "worker/kafka/membership.h"

#define POLL_MS 20
#define LOOK_INTERVAL_MS 250
#define RENEWALS_PER_LEASE 3

/* Before leaving, the worker lets short runs end, and then waits for its commit. Leaving commits
 * too, but Kafka refuses that commit if another rebalance is under way. */
static const struct drain before_leaving = {
    .patience_ms = { [DRAIN_RUNS] = 1000, [DRAIN_NOTES] = 2000 },
};

static void advance(struct task *task)
{
    struct group *group = CONTAINER_OF(task, struct group, departure.advance);
    struct drain *drain = &group->departure.drain;
    const struct drain_load load = { {
        [DRAIN_RUNS] = group->engine->runs.count,
        [DRAIN_NOTES] = progress_unconfirmed(group),
    } };
    drain_step(drain, &load, clock_monotonic_ms());
    if (drain->phase == DRAIN_OVER)
        kafka_member_unsubscribe(group->member);
    else
        loop_post_after(group->engine->loop, task, POLL_MS);
}

static void on_late_return(const struct ticket *ticket, bool is_finished, void *context)
{
    const struct group *group = context;
    if (ticket->partition->is_held)
        journal_end_keeping(group->engine->journal, ticket, is_finished);
}

void group_depart(struct group *group)
{
    group->departure.has_begun = true;
    group->departure.drain = before_leaving;
    drain_begin(&group->departure.drain, clock_monotonic_ms());
    group->engine->window.on_late_return = on_late_return;
    group->engine->window.context = group;
    loop_post(group->engine->loop, &group->departure.advance);
}

static void keep_running_records(struct group *group, const struct partition *partition)
{
    LIST_FOR_EACH(ticket, &partition->unfinished, struct ticket, in_unfinished)
        if (ticket->is_out && partition->is_held)
            journal_keep(group->engine->journal, ticket, group->engine->receipts->lease_ms);
}

static void renew_later(struct group *group)
{
    if (!task_is_waiting(&group->departure.renew))
        loop_post_after(group->engine->loop, &group->departure.renew,
                        group->engine->receipts->lease_ms / RENEWALS_PER_LEASE);
}

static void renew(struct task *task)
{
    struct group *group = CONTAINER_OF(task, struct group, departure.renew);
    LIST_FOR_EACH(partition, &group->engine->window.detached, struct partition, in_all)
        keep_running_records(group, partition);
    renew_later(group);
}

void departure_detach(struct group *group, struct partition *partition)
{
    keep_running_records(group, partition);
    partition_detach(partition);
    renew_later(group);
}

void departure_end(struct group *group)
{
    task_cancel(&group->departure.advance);
    task_cancel(&group->departure.renew);
    LIST_FOR_EACH(partition, &group->engine->window.detached, struct partition, in_all) {
        LIST_FOR_EACH(ticket, &partition->unfinished, struct ticket, in_unfinished)
            on_late_return(ticket, false, group);
        partition->is_held = false;
    }
}

static void look(struct task *task)
{
    struct group *group = CONTAINER_OF(task, struct group, departure.look);
    FOR_EACH_PARTITION(partition, group)
        if (partition->kept.count > 0)
            journal_look(group->engine->journal, partition, &group->departure.looked);
}

static void on_looked(struct task *task)
{
    struct group *group = CONTAINER_OF(task, struct group, departure.looked);
    FOR_EACH_PARTITION(partition, group)
        if (partition->kept.count > 0)
            departure_await(group);
    engine_wake(group->engine);
}

void departure_await(struct group *group)
{
    if (!task_is_waiting(&group->departure.look))
        loop_post_after(group->engine->loop, &group->departure.look, LOOK_INTERVAL_MS);
}

void departure_init(struct group *group)
{
    group->departure = (struct departure){
        .advance.run = advance,
        .renew.run = renew,
        .look.run = look,
        .looked.run = on_looked,
    };
}

void departure_done(struct group *group)
{
    group->engine->window.on_late_return = NULL;
    task_cancel(&group->departure.advance);
    task_cancel(&group->departure.renew);
    task_cancel(&group->departure.look);
    task_cancel(&group->departure.looked);
}
