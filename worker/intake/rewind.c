/* Going back in a log that has changed: its topic was made anew, or a broker has lost its tail. */
#include <inttypes.h>
#include <stdlib.h>

#include "shared/base/log.h"
#include "shared/base/text.h"
#include "worker/intake/membership.h"

/* The partitions of a topic fall into doubt together, and share one search. */
#define GATHER_MS 100
#define RETRY_MS 1000

static void schedule(struct group *group, int64_t delay_ms)
{
    struct rewind *rewind = &group->rewind;
    if (!rewind->topic && rewind->doubtful.count > 0 && !task_is_waiting(&rewind->begin))
        loop_post_after(group->engine->loop, &rewind->begin, delay_ms);
}

void rewind_examine(struct group *group, struct partition *partition, bool has_changed)
{
    partition->has_changed |= has_changed;
    partition_set_aside(partition, &group->rewind.doubtful);
    schedule(group, GATHER_MS);
}

static void begin(struct task *task)
{
    struct group *group = CONTAINER_OF(task, struct group, rewind.begin);
    struct rewind *rewind = &group->rewind;
    const struct partition *first = LIST_FIRST(&rewind->doubtful, struct partition, in_aside);
    if (!first || group->is_leaving)
        return;
    rewind->topic = string_copy(first->topic);
    rewind->searches = memory_zeroed(rewind->doubtful.count, sizeof *rewind->searches);
    rewind->count = 0;
    LIST_FOR_EACH(partition, &rewind->doubtful, struct partition, in_aside) {
        if (!text_equal(partition->topic, rewind->topic))
            continue;
        rewind->searches[rewind->count++] = (struct search){
            .partition = partition->number,
            .next_offset = partition->next_offset,
            .position = partition->check.position,
            .has_changed = partition->has_changed,
        };
        partition_set_aside(partition, &rewind->searched);
    }
    pool_submit(group->engine->pool, &rewind->chore);
}

static void search(struct chore *chore)
{
    struct group *group = CONTAINER_OF(chore, struct group, rewind.chore);
    struct rewind *rewind = &group->rewind;
    struct error err;
    rewind->error.code = ERR_NONE;
    if (search_logs(group->kafka, group->origins, rewind->topic, rewind->searches, rewind->count,
                    &err) < 0)
        rewind->error = err;
}

/* The runs that have started go on to their results. The other tickets are dropped: their records
 * come again if the log still has them. */
static void go_back(struct group *group, struct partition *old, const struct search *found)
{
    int64_t offset = partition_commit_offset(old);
    if (offset > found->resume_offset)
        offset = found->resume_offset;
    if (offset < found->first_offset)
        offset = found->first_offset;
    log_warning("%s partition %d no longer has the records that were read from it: its topic was "
                "made anew, or a broker has lost them. It is read again from offset %" PRId64,
                old->topic, old->number, offset);

    struct partition *fresh = intake_add(old->intake, old->topic, old->number, offset);
    fresh->check = (struct check){ .position = found->position, .has_passed = true };
    fresh->is_paused = old->is_paused;
    fresh->is_held = fresh->has_notes = fresh->is_heard = true;
    old->is_held = false;
    partition_detach(old);
    engine_reconsider(group->engine);
    partition_set_aside(fresh, NULL);
    progress_flush(group, fresh);
}

static void apply(struct group *group, struct partition *partition, const struct search *found)
{
    if (group->rewind.error.code != ERR_NONE || partition->state != PARTITION_ACTIVE) {
        partition_set_aside(partition, &group->rewind.doubtful);
    } else if (found->has_changed) {
        go_back(group, partition, found);
    } else {
        partition->check.position = found->position;
        partition_set_aside(partition, NULL);
    }
}

static void end(struct task *task)
{
    struct group *group = CONTAINER_OF(task, struct group, rewind.end);
    struct rewind *rewind = &group->rewind;
    bool has_failed = rewind->error.code != ERR_NONE;
    if (has_failed && rewind->searched.count > 0)
        log_warning("cannot tell whether %s has changed: %s; trying again", rewind->topic,
                    rewind->error.message);
    for (size_t i = 0; i < rewind->count; i++) {
        struct partition *partition =
            intake_find(&group->engine->intake, rewind->topic, rewind->searches[i].partition);
        if (partition && partition->in_aside.list == &rewind->searched)
            apply(group, partition, &rewind->searches[i]);
    }
    free(TAKE(rewind->topic));
    free(TAKE(rewind->searches));
    schedule(group, has_failed ? RETRY_MS : GATHER_MS);
    engine_wake(group->engine);
}

void rewind_init(struct group *group)
{
    group->rewind.begin.run = begin;
    group->rewind.end.run = end;
    group->rewind.chore = (struct chore){ .work = search, .done = &group->rewind.end };
}

void rewind_done(struct group *group)
{
    task_cancel(&group->rewind.begin);
    task_cancel(&group->rewind.end);
    free(group->rewind.topic);
    free(group->rewind.searches);
}
