/* Leaves the group while the runs go on, as a worker does when it is told to stop. keeping.c sees
 * to the records that are still running when their partitions move. */
#include "shared/base/clock.h"
#include "worker/kafka/membership.h"

#define POLL_MS 20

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

void group_depart(struct group *group)
{
    group->departure = (struct departure){ true, before_leaving, .advance.run = advance };
    drain_begin(&group->departure.drain, clock_monotonic_ms());
    loop_post(group->engine->loop, &group->departure.advance);
}
