/* What becomes of a batch's members when its execution has ended; batch.h declares this. */
#include "shared/record/result.h"
#include "worker/core/measure.h"
#include "worker/core/run.h"
#include "worker/plan/batch.h"

static void judge(struct chore *chore)
{
    struct batch *batch = CONTAINER_OF(chore, struct batch, chore);
    const struct unit *unit = batch->lead->admission.unit;
    AUTO_JSON struct json *whole = result_new();
    verdict_write(&batch->plan, &batch->execution.outcome, unit, &batch->secrets, whole);
    if (batch->members.count > 1) {
        batch->has_failed = !batch_split(&batch->plan, unit, whole, batch->results);
        return;
    }
    batch->has_failed = json_is_set(json_get(whole, "reason"));
    batch->results[0] = TAKE(whole);
}

static void resume_at(struct run *run, run_step *step)
{
    run->resume_at = step;
    engine_post(run->engine, &run->task);
}

/* Alone, each request gets what any run would: a rejection, another resident, or a held topic. */
static void undo_start(struct run *run, const struct outcome *outcome)
{
    run->ticket->goes_alone = !outcome->stopped;
    if (--run->member.executions == 0)
        execute_done(run);
    resume_at(run, batch_drop_out);
}

/* The member's own outcome has no steps, and only its share of the time. */
static void take_part(struct run *run, struct batch *batch, size_t index)
{
    const struct outcome *outcome = &batch->execution.outcome;
    struct outcome *own = &run->attempt.execution.outcome;
    own->wall_us += outcome->wall_us / (int64_t)batch->plan.batch.size;
    own->end.error = outcome->end.error;
    json_free(run->attempt.result);
    run->attempt.result = TAKE(batch->results[index]);
    run->member.has_large_result = outcome_bytes(outcome) > STREAM_BYTES_MAX;
}

static void conclude(struct run *run, enum progress progress)
{
    run->member.progress = progress;
    measure_attempt(run);
    throttling_release(run);
    resume_at(run, conclude_begin);
}

static void await_repeat(struct run *run)
{
    throttling_await_repeat(run);
    batch_wait(run);
    if (batch_must_drop(run))
        run_interrupt(run);
}

/* The batch keeps the first half. */
static void halve(struct batch *batch)
{
    struct batch *second = batch_new(batch->engine);
    second->is_half = batch->is_half = second->awaits_turn = true;
    second->next = batch->next;
    batch->next = second;
    size_t kept = (batch->members.count + 1) / 2, index = 0;
    LIST_FOR_EACH(run, &batch->members, struct run, member.in_batch)
        if (index++ >= kept)
            batch_add_member(second, run);
}

enum fate {
    FATE_NOT_STARTED,
    FATE_RESULTS, /* Each member has its result, good or bad. */
    FATE_HALVED,
    FATE_STOPPED, /* The worker has killed it, for the sake of some member. */
};

static enum fate fate_of(const struct batch *batch, enum progress progress)
{
    const struct outcome *outcome = &batch->execution.outcome;
    const struct admission *admission = &batch->lead->admission;
    bool may_repeat = !admission->is_guarded || admission->is_idempotent;
    if (progress == PROGRESS_NEVER_STARTED)
        return FATE_NOT_STARTED;
    if (outcome->stopped && !verdict_is_whole(&batch->plan, outcome))
        return FATE_STOPPED;
    return batch->has_failed && may_repeat && batch->members.count > 1 ? FATE_HALVED : FATE_RESULTS;
}

static void take_stop(struct run *run, const struct batch *batch, enum progress progress)
{
    bool was_seen = batch->execution.outcome.step_count > batch->plan.main_step;
    if (!run->cancellation && !run->admission.is_guarded && !run->engine->is_stopping &&
        !run_is_unwanted(run)) {
        await_repeat(run);
        return;
    }
    batch_leave(run);
    run->attempt.was_cut_short = run->cancellation != NULL;
    if (run->cancellation)
        conclude(run, was_seen ? PROGRESS_ENDED : progress);
    else if (run->admission.is_guarded && progress == PROGRESS_ENDED)
        conclude(run, progress);
    else
        resume_at(run, run_give_up);
}

static void hand_out(struct batch *batch)
{
    const struct outcome *outcome = &batch->execution.outcome;
    enum progress progress = verdict_progress(&batch->plan, outcome);
    enum fate fate = fate_of(batch, progress);
    scheduler_count_end(batch->lead, outcome->wall_us / 1000);
    batch->lead = NULL;
    batch->phase = BATCH_ENDING;

    size_t index = 0;
    LIST_FOR_EACH(run, &batch->members, struct run, member.in_batch) {
        scheduler_give_back(run);
        if (fate != FATE_NOT_STARTED)
            take_part(run, batch, index++);
        switch (fate) {
        case FATE_NOT_STARTED:
            undo_start(run, outcome);
            break;
        case FATE_RESULTS:
            /* Its retries would otherwise make one batch after another fail. */
            run->ticket->goes_alone |= batch->has_failed && batch->is_half;
            conclude(run, progress);
            break;
        case FATE_HALVED:
            await_repeat(run);
            break;
        case FATE_STOPPED:
            take_stop(run, batch, progress);
            break;
        }
    }
    if (fate == FATE_HALVED)
        halve(batch);
    batch_release(batch);
    batch->is_half |= fate == FATE_STOPPED;
    if (fate == FATE_HALVED || fate == FATE_STOPPED)
        batch->phase = BATCH_GATHERING;
    engine_post_after(batch->engine, &batch->task, 0);
}

static void end_call(struct batch *batch)
{
    struct outcome *outcome = &batch->execution.outcome;
    outcome->is_reused = batch->is_reused;
    if (outcome->call != CALL_ANSWERED)
        kept_sandbox_retire(batch->resident);
    kept_sandbox_put_back(TAKE(batch->resident));
}

/* This runs twice: when the execution has ended, and when a thread has read its outcome. */
void batch_end(struct batch *batch)
{
    if (batch->results) {
        hand_out(batch);
        return;
    }
    if (batch->resident)
        end_call(batch);
    batch->results = memory_zeroed(batch->members.count, sizeof(struct json *));
    batch->chore = (struct chore){ .work = judge, .done = &batch->task };
    batch->engine->ports->offload(batch->engine->pool, &batch->chore);
}
