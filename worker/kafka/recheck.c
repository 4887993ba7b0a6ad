/* Goes back in a log that has changed: its topic was made anew, or a broker has lost its tail. */
#include <inttypes.h>
#include <stdlib.h>

#include "shared/base/log.h"
#include "shared/base/text.h"
#include "worker/kafka/membership.h"

/* A topic's partitions usually need a search at the same time, so wait a little and share one. */
#define GATHER_MS 100
#define RETRY_MS 1000

static void schedule(struct group *group, int64_t delay_ms)
{
    struct recheck *recheck = &group->recheck;
    if (!recheck->topic && recheck->doubtful.count > 0 && !task_is_waiting(&recheck->begin))
        loop_post_after(group->engine->loop, &recheck->begin, delay_ms);
}

void recheck_begin(struct group *group, struct partition *partition, bool has_changed)
{
    partition->has_changed |= has_changed;
    partition_set_aside(partition, &group->recheck.doubtful);
    schedule(group, GATHER_MS);
}

static void begin(struct task *task)
{
    struct group *group = CONTAINER_OF(task, struct group, recheck.begin);
    struct recheck *recheck = &group->recheck;
    const struct partition *first = LIST_FIRST(&recheck->doubtful, struct partition, in_aside);
    if (!first || group->is_leaving)
        return;
    recheck->topic = string_copy(first->topic);
    recheck->searches = memory_zeroed(recheck->doubtful.count, sizeof *recheck->searches);
    recheck->count = 0;
    LIST_FOR_EACH(partition, &recheck->doubtful, struct partition, in_aside) {
        if (!text_equal(partition->topic, recheck->topic))
            continue;
        recheck->searches[recheck->count++] = (struct search){
            .partition = partition->number,
            .next_offset = partition->next_offset,
            .position = partition->check.position,
            .has_changed = partition->has_changed,
        };
        partition_set_aside(partition, &recheck->searched);
    }
    pool_submit(group->engine->pool, &recheck->chore);
}

static void search(struct chore *chore)
{
    struct group *group = CONTAINER_OF(chore, struct group, recheck.chore);
    struct recheck *recheck = &group->recheck;
    struct error err;
    recheck->error.code = ERR_NONE;
    if (search_logs(group->kafka, group->origins, recheck->topic, recheck->searches, recheck->count,
                    &err) < 0)
        recheck->error = err;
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

    struct partition *fresh = window_add(old->window, old->topic, old->number, offset);
    fresh->check = (struct check){ .position = found->position, .has_passed = true };
    fresh->taken_ms = old->taken_ms;
    fresh->is_paused = old->is_paused;
    fresh->is_held = fresh->has_stale_notes = fresh->is_heard = true;
    old->is_held = false;
    partition_detach(old);
    engine_reconsider(group->engine);
    partition_set_aside(fresh, NULL);
    progress_rewind(group, fresh);
}

static void apply(struct group *group, struct partition *partition, const struct search *found)
{
    if (group->recheck.error.code != ERR_NONE || partition->state != PARTITION_ACTIVE) {
        partition_set_aside(partition, &group->recheck.doubtful);
    } else if (found->has_changed) {
        go_back(group, partition, found);
    } else {
        partition->check.position = found->position;
        partition_set_aside(partition, NULL);
    }
}

static void end(struct task *task)
{
    struct group *group = CONTAINER_OF(task, struct group, recheck.end);
    struct recheck *recheck = &group->recheck;
    bool has_failed = recheck->error.code != ERR_NONE;
    if (has_failed && recheck->searched.count > 0)
        log_warning("cannot tell whether %s has changed: %s; trying again", recheck->topic,
                    recheck->error.message);
    for (size_t i = 0; i < recheck->count; i++) {
        struct partition *partition =
            window_find(&group->engine->window, recheck->topic, recheck->searches[i].partition);
        if (partition && partition->in_aside.list == &recheck->searched)
            apply(group, partition, &recheck->searches[i]);
    }
    free(TAKE(recheck->topic));
    free(TAKE(recheck->searches));
    schedule(group, has_failed ? RETRY_MS : GATHER_MS);
    engine_wake(group->engine);
}

void recheck_init(struct group *group)
{
    group->recheck.begin.run = begin;
    group->recheck.end.run = end;
    group->recheck.chore = (struct chore){ .work = search, .done = &group->recheck.end };
}

void recheck_done(struct group *group)
{
    task_cancel(&group->recheck.begin);
    task_cancel(&group->recheck.end);
    free(group->recheck.topic);
    free(group->recheck.searches);
}
