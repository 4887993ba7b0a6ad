#include "worker/core/batch.h"

#include <stdlib.h>

#include "worker/core/gather.h"
#include "worker/core/run.h"
#include "worker/plan/batch.h"
#include "worker/plan/resident.h"

#define FOR_EACH_MEMBER(each, batch)                                                               \
    LIST_FOR_EACH(each, &(batch)->members, struct run, member.in_batch)

static run_step lead_to_slot;
static void move_on(struct task *task);

/* Members. */

struct batch *batch_new(struct engine *engine)
{
    struct batch *batch = NEW(struct batch);
    batch->engine = engine;
    batch->task.run = move_on;
    list_append(&engine->batches.all, &batch->in_all);
    return batch;
}

struct run *batch_first(const struct batch *batch)
{
    return LIST_FIRST(&batch->members, struct run, member.in_batch);
}

void batch_add_member(struct batch *batch, struct run *run)
{
    run->member.batch = batch;
    run->member.has_joined = true;
    list_append(&batch->members, &run->member.in_batch);
}

static void set_ready(struct run *run, bool is_ready)
{
    struct batch *batch = run->member.batch;
    batch->ready = batch->ready - run->member.is_ready + is_ready;
    run->member.is_ready = is_ready;
}

void batch_leave(struct run *run)
{
    struct batch *batch = run->member.batch;
    if (!batch)
        return;
    set_ready(run, false);
    gather_note_leaving(run);
    link_remove(&run->member.in_batch);
    run->member.batch = NULL;
    if (batch->lead == run) {
        batch->lead = batch->phase == BATCH_CLAIMING ? batch_first(batch) : NULL;
        if (batch->lead)
            scheduler_pass_slot(run, batch->lead);
        else if (batch->resident && batch->phase == BATCH_CLAIMING) /* Before its memory goes. */
            kept_sandbox_put_back(TAKE(batch->resident));
    }
    if (batch->phase != BATCH_RUNNING)
        engine_post(batch->engine, &batch->task);
}

bool batch_must_drop(struct run *run)
{
    return run_is_unwanted(run) || run->chain.is_cut_off || run_is_refused(run) ||
           admit_is_outdated(run) || admit_is_revoked(run, &(struct error){ 0 });
}

struct next batch_begin_again(struct run *run)
{
    return go_to(run->guard.duty == DUTY_SETTLE ? guard_start_over : admit_again);
}

/* A member of a half has started before, so its attempt has to end as one that has run. */
static struct next end_attempt(struct run *run)
{
    run->member.progress = PROGRESS_ENDED;
    run->member.must_repeat = true;
    run->ticket->excused_attempts++;
    run->ticket->goes_alone |= throttling_lacks_places(run); /* Or it might never be halved. */
    run->attempt.was_cut_short = run->cancellation != NULL;
    return go_to(conclude_begin);
}

struct next batch_drop_out(struct run *run)
{
    scheduler_remove(run);
    if (run_is_unwanted(run))
        return go_to(run_give_up);
    if (run->attempt.was_executed)
        return go_to(end_attempt);
    bool only_refuses = run->guard.duty == DUTY_NONE && run_is_refused(run);
    return go_to(only_refuses ? guard_refuse : batch_begin_again);
}

static struct next on_woken(struct run *run)
{
    const struct batch *batch = run->member.batch;
    if (batch_must_drop(run))
        return go_to(batch_drop_out);
    if (batch->phase == BATCH_GATHERING)
        return go_to(batch->lead == run ? lead_to_slot : batch_wait);
    if (suspect_accuse(run))
        return run_wait(run, WAIT_REPLY, on_woken);
    return go_to(run->attempt.was_executed ? batch_await_start : guard_begin);
}

struct next batch_wait(struct run *run)
{
    return run_wait(run, WAIT_BATCH, on_woken);
}

/* The lead's way to a slot, a plan and a resident. */

static struct next begin_claims(struct run *lead)
{
    struct batch *batch = lead->member.batch;
    gather_close(batch);
    batch->phase = BATCH_CLAIMING;
    batch->plan = lead->preparation.plan;
    lead->preparation.plan = (struct plan){ 0 };
    secrets_add_all(&batch->secrets, &lead->preparation.secrets);
    batch->resident = TAKE(lead->residency.sandbox);
    FOR_EACH_MEMBER(run, batch)
    {
        if (run == lead)
            continue;
        scheduler_share_slot(run);
        engine_post(batch->engine, &run->task);
    }
    return go_to(on_woken);
}

static bool is_own_fault(const struct error *refusal)
{
    return refusal->code == ERR_CANCELLED || refusal->code == ERR_DEADLINE_PASSED;
}

/* All members would meet the same fault, and a load may take minutes to fail. As none of them
 * starts, their chains stay whole. */
static struct next refuse_all(struct run *lead)
{
    run_step *next = lead->member.batch->is_half ? batch_drop_out : guard_refuse;
    FOR_EACH_MEMBER(run, lead->member.batch)
    {
        batch_leave(run);
        if (run == lead)
            continue;
        run->refusal = lead->refusal;
        run->resume_at = next;
        engine_post(run->engine, &run->task);
    }
    return go_to(next);
}

static struct next lead_to_slot(struct run *run)
{
    const struct batch *batch = run->member.batch;
    if (batch && run->refusal.code != ERR_NONE && !is_own_fault(&run->refusal))
        return go_to(refuse_all);
    if (!batch || batch_must_drop(run))
        return go_to(batch_drop_out);
    if (!run_has_slot(run))
        return run_await_slot(run, lead_to_slot);
    if (run->preparation.plan.step_count == 0)
        return prepare_compile(run, lead_to_slot);
    if (!resident_is_at_hand(run))
        return resident_await(run, lead_to_slot);
    return go_to(begin_claims);
}

/* A half counts against a throttle again. Its last member is the last to hear from the limiter. */
static void choose_lead(struct batch *batch)
{
    if (batch->lead || batch->awaits_turn || !gather_is_due(batch))
        return;
    const struct run *last = LINK_OWNER(batch->members.last, struct run, member.in_batch);
    int64_t rest_ms = throttling_rest_ms(last);
    if (rest_ms > 0) {
        engine_post_after(batch->engine, &batch->task, rest_ms);
        return;
    }
    batch->lead = batch_first(batch);
    engine_post(batch->engine, &batch->lead->task);
}

/* The start. */

static bool may_start(struct run *run)
{
    return !batch_must_drop(run) && !throttling_lacks_places(run) && !run->ticket->goes_alone;
}

struct next batch_await_start(struct run *run)
{
    struct batch *batch = run->member.batch;
    set_ready(run, false);
    if (!may_start(run))
        return go_to(batch_drop_out);
    set_ready(run, true);
    if (batch->ready == batch->members.count)
        engine_post(batch->engine, &batch->task);
    return run_wait(run, WAIT_BATCH, batch_await_start);
}

/* Any member may have waited long for the last one. */
static bool may_all_start(struct batch *batch)
{
    bool has_lost_resident = batch->resident && !kept_sandbox_is_open(batch->resident);
    FOR_EACH_MEMBER(run, batch)
    {
        run->ticket->goes_alone |= has_lost_resident;
        if (!may_start(run)) {
            set_ready(run, false);
            run_interrupt(run);
        }
    }
    if (batch->ready == batch->members.count && !admit_knows_registry(batch->lead))
        set_ready(batch->lead, false);
    return batch->ready == batch->members.count;
}

static void note_start(struct run *run, const struct batch *batch)
{
    struct batch_member *self = &run->member;
    set_ready(run, false);
    self->executions++;
    self->batch_size = batch->members.count;
    self->progress = PROGRESS_UNKNOWN;
    self->entry.attempt = run->guard.attempt;
    if (!run->attempt.was_executed)
        run->attempt.started_ms = engine_unix_ms(run->engine);
    run->attempt.was_executed = true;
    if (run->policy->audits_content) /* The audit record has to be redacted. */
        secrets_add_all(&run->preparation.secrets, &batch->secrets);
    parking_leave_line(run);
    throttling_note_start(run);
    task_cancel(&run->task);
    run_wait(run, WAIT_SANDBOX, conclude_begin);
}

static void start(struct batch *batch)
{
    const struct engine *engine = batch->engine;
    AUTO_FREE const struct batch_entry **entries =
        memory_zeroed(batch->members.count, sizeof(struct batch_entry *));
    size_t count = 0;
    FOR_EACH_MEMBER(run, batch)
    {
        note_start(run, batch);
        entries[count++] = &run->member.entry;
    }
    batch_fill(&batch->plan, engine->ports->random_token(), entries, count);
    if (plan_is_resident(&batch->plan))
        resident_address(&batch->plan, engine->ports->random_token(), 0);

    batch->phase = BATCH_RUNNING;
    task_cancel(&batch->task);
    batch->execution = (struct execution){ &batch->plan, .done = &batch->task };
    if (batch->resident) {
        batch->execution.joins = &batch->resident->holder;
        batch->is_reused = kept_sandbox_count_run(batch->resident);
    }
    engine->ports->executor.execute(engine->sandboxes, &batch->execution);
}

void batch_stop(struct run *run)
{
    run->engine->ports->executor.stop(&run->member.batch->execution);
}

bool batch_serves_others(const struct run *run)
{
    if (!run->member.batch)
        return false;
    FOR_EACH_MEMBER(other, run->member.batch)
    if (!other->cancellation)
        return true;
    return false;
}

/* The end. */

void batch_release(struct batch *batch)
{
    if (batch->resident)
        kept_sandbox_put_back(TAKE(batch->resident));
    for (size_t i = 0; batch->results && i < batch->plan.batch.size; i++)
        json_free(batch->results[i]);
    free(TAKE(batch->results));
    outcome_done(&batch->execution.outcome);
    plan_done(&batch->plan);
    secrets_done(&batch->secrets);
}

static void batch_free(struct batch *batch)
{
    gather_close(batch);
    batch_release(batch);
    task_cancel(&batch->task);
    link_remove(&batch->in_all);
    free(batch);
}

static void end_empty(struct batch *batch)
{
    if (batch->awaits_turn)
        return;
    if (batch->next) {
        batch->next->awaits_turn = false;
        engine_post(batch->engine, &batch->next->task);
    }
    batch_free(batch);
}

static void move_on(struct task *task)
{
    struct batch *batch = CONTAINER_OF(task, struct batch, task);
    if (batch->members.count == 0) {
        end_empty(batch);
        return;
    }
    switch (batch->phase) {
    case BATCH_GATHERING:
        gather_followers(batch);
        choose_lead(batch);
        break;
    case BATCH_CLAIMING:
        if (batch->ready == batch->members.count && may_all_start(batch))
            start(batch);
        break;
    case BATCH_RUNNING:
        batch_end(batch);
        break;
    case BATCH_ENDING:
        break;
    }
}

void batch_member_done(struct run *run)
{
    batch_leave(run);
    gather_done(run);
    run->member = (struct batch_member){ 0 };
}

void batches_done(struct engine *engine)
{
    LIST_FOR_EACH(batch, &engine->batches.all, struct batch, in_all)
        batch_free(batch);
    map_done(&engine->batches.gathering);
}
