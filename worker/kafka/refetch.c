/* Fetches parked records again, with a Kafka client and a thread of its own. */
#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "worker/kafka/membership.h"

#define RETRY_MS 250
/* A client that has had nothing to do for this long is closed. */
#define IDLE_MS 30000

/* Without a topic, it closes the client. */
static void fetch(struct chore *chore)
{
    struct group *group = CONTAINER_OF(chore, struct group, refetch.chore);
    struct refetch *self = &group->refetch;
    struct error err;
    self->error.code = ERR_NONE;
    if (self->pick.topic &&
        ((!self->picker && kafka_picker_open(group->kafka, &self->picker, &err) < 0) ||
         kafka_picker_fetch(self->picker, &self->pick, &err) < 0))
        self->error = err;
    /* After a failure the next client starts afresh, with the credentials of that time. */
    if (!self->pick.topic || self->error.code != ERR_NONE)
        kafka_picker_free(TAKE(self->picker));
}

static void submit(struct refetch *self)
{
    self->is_under_way = true;
    task_cancel(&self->idle);
    pool_submit(self->pool, &self->chore);
}

void refetch_review(struct group *group)
{
    struct refetch *self = &group->refetch;
    if (self->is_under_way || task_is_waiting(&self->retry))
        return;
    struct refill refill;
    const struct partition *partition = refill_begin(&group->engine->window, &self->busy, &refill);
    if (!partition)
        return;
    self->pick =
        refill.is_of_copies
            ? delayed_plan_pick(group, partition, &refill, &self->places)
            : (struct kafka_pick){ string_copy(partition->topic), partition->number, refill.offsets,
                                   refill.count, .byte_limit = refill.byte_limit };
    submit(self);
}

/* Audits the records that are gone, from the index `first` on. Gives the index of the last. */
static size_t give_up_from(struct group *group, struct partition *partition, size_t first)
{
    const struct kafka_pick *pick = &group->refetch.pick;
    size_t end = first;
    while (end < pick->answered && !pick->records[end])
        end++;
    progress_audit_gap(group, partition, pick->offsets[first], pick->offsets[end - 1]);
    for (size_t i = first; i < end; i++)
        refill_give_up(partition, pick->offsets[i]);
    return end - 1;
}

/* Gives false if the log has other records than before. */
static bool take_records(struct group *group, struct partition *partition)
{
    struct kafka_pick *pick = &group->refetch.pick;
    int64_t now_us = clock_monotonic_us();
    for (size_t i = 0; i < pick->answered; i++) {
        if (!pick->records[i])
            i = give_up_from(group, partition, i);
        else if (!refill_take(partition, TAKE(pick->records[i]), now_us))
            return false;
    }
    return true;
}

static void end(struct task *task)
{
    struct group *group = CONTAINER_OF(task, struct group, refetch.end);
    struct refetch *self = &group->refetch;
    struct loop *loop = group->engine->loop;
    struct partition *partition = LIST_FIRST(&self->busy, struct partition, in_wanting);
    AUTO_FREE int64_t *places = TAKE(self->places);
    bool lacks_copies = partition && places && !delayed_take_pick(partition, &self->pick, places);
    bool has_changed = partition && !places && !take_records(group, partition);
    bool is_in_doubt = has_changed || (partition && !places && self->pick.is_past_end);
    if (partition)
        refill_end(partition);
    if (is_in_doubt)
        recheck_begin(group, partition, has_changed);
    if (self->error.code != ERR_NONE)
        log_warning("%s; trying again", self->error.message);

    if (is_in_doubt || lacks_copies || self->error.code != ERR_NONE)
        loop_post_after(loop, &self->retry, RETRY_MS);
    if (self->picker)
        loop_post_after(loop, &self->idle, IDLE_MS);
    kafka_pick_done(&self->pick);
    self->is_under_way = false;
    engine_wake(group->engine);
}

static void retry(struct task *task)
{
    refetch_review(CONTAINER_OF(task, struct group, refetch.retry));
}

static void close_idle(struct task *task)
{
    submit(CONTAINER_OF(task, struct refetch, idle));
}

int refetch_init(struct group *group, struct error *err)
{
    struct refetch *self = &group->refetch;
    *self = (struct refetch){
        .chore = { .work = fetch, .done = &self->end },
        .end.run = end,
        .retry.run = retry,
        .idle.run = close_idle,
    };
    group->engine->window.parks = true;
    return pool_new(group->engine->loop, 1, &self->pool, err);
}

void refetch_done(struct group *group)
{
    struct refetch *self = &group->refetch;
    pool_free(self->pool);
    task_cancel(&self->end);
    task_cancel(&self->retry);
    task_cancel(&self->idle);
    list_pop(&self->busy);
    kafka_pick_done(&self->pick);
    free(self->places);
    kafka_picker_free(self->picker);
}
