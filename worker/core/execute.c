#include "worker/core/execute.h"

#include "shared/record/result.h"
#include "worker/core/fault.h"
#include "worker/core/measure.h"
#include "worker/core/run.h"

/* So many runs may wait for the blob store, with their files, and leave their slots to others. */
#define STRANDED_MAX 32

static run_step store_files;

static void unload(struct run *run)
{
    struct attempt *self = &run->attempt;
    const struct preparation *prepared = &run->preparation;
    const struct outcome *outcome = &self->execution.outcome;
    AUTO_JSON struct json *result = result_new();
    verdict_write(&prepared->plan, outcome, run->admission.unit, &prepared->secrets, result);
    struct error err;
    if (run->engine->ports->files.unload(prepared->files, &prepared->plan, outcome,
                                         &prepared->secrets, self->may_retry, result, &err) == 0)
        self->result = TAKE(result);
}

/* The blob store may be away. What a run has made is worth waiting for. */
static struct next on_unloaded(struct run *run)
{
    struct attempt *self = &run->attempt;
    struct engine *engine = run->engine;
    if (self->result)
        return go_to(conclude_begin);
    if (!run->admission.is_guarded && run_is_unwanted(run))
        return go_to(run_give_up);
    if (!self->is_stranded && engine->stranded_runs < STRANDED_MAX) {
        self->is_stranded = true;
        engine->stranded_runs++;
        scheduler_remove(run);
    }
    engine_post_after(engine, &run->task, FAULT_OUTAGE_WAIT_MS);
    return run_wait(run, WAIT_TO_STORE, store_files);
}

static struct next store_files(struct run *run)
{
    run->attempt.may_retry = !run->engine->is_stopping;
    return run_transfer(run, unload, on_unloaded);
}

static struct next on_executed(struct run *run)
{
    struct attempt *self = &run->attempt;
    const struct plan *plan = &run->preparation.plan;
    const struct outcome *outcome = &self->execution.outcome;
    if (run->broadcast)
        run->engine->ports->live.detach(run->broadcast);
    if (!resident_end_call(run) || !keep_alive_end(run)) {
        execute_done(run);
        return go_to(guard_start_over);
    }
    scheduler_count_end(run, outcome->wall_us / 1000);
    measure_attempt(run);
    throttling_release(run);

    bool has_ended = verdict_progress(plan, outcome) == PROGRESS_ENDED;
    bool is_whole = verdict_is_whole(plan, outcome);
    self->was_cut_short = outcome->stopped && run->cancellation && !is_whole;
    /* What a guarded run has done must be kept, even if collecting its output was cut short. */
    bool is_worth_keeping = run->admission.is_guarded ? has_ended : is_whole;
    if (outcome->stopped && !run->cancellation && !is_worth_keeping)
        return go_to(run_give_up);
    bool has_files = run->preparation.files && has_ended && !self->was_cut_short;
    return has_files ? keep_alive_snapshot(run, store_files) : go_to(conclude_begin);
}

struct next execute_begin(struct run *run)
{
    struct attempt *self = &run->attempt;
    const struct engine *engine = run->engine;
    if (run_is_unwanted(run))
        return go_to(run_give_up);
    if (run_is_refused(run))
        return go_to(conclude_begin);
    if (run->member.has_joined)
        return go_to(run->member.batch ? batch_await_start : batch_begin_again);

    self->started_ms = engine_unix_ms(engine);
    self->was_executed = true;
    self->execution =
        (struct execution){ prepare_plan_for(run, run->guard.attempt), .done = &run->task };
    resident_begin_call(run, &self->execution);
    keep_alive_begin(run, &self->execution);
    parking_leave_line(run);
    hold_note_opening(run);
    throttling_note_start(run);
    if (run_broadcast(run))
        engine->ports->live.attach(run->broadcast, &run->admission.request.live, &self->execution,
                                   &run->preparation.secrets);
    engine->ports->executor.execute(engine->sandboxes, &self->execution);
    return run_wait(run, WAIT_SANDBOX, on_executed);
}

void execute_stop(struct run *run)
{
    if (run->wait == WAIT_SANDBOX && run->member.batch)
        batch_stop(run);
    else if (run->wait == WAIT_SANDBOX)
        run->engine->ports->executor.stop(&run->attempt.execution);
}

void execute_release(struct run *run)
{
    struct attempt *self = &run->attempt;
    run->engine->stranded_runs -= self->is_stranded;
    self->is_stranded = false;
    outcome_done(&self->execution.outcome);
}

void execute_done(struct run *run)
{
    execute_release(run);
    json_free(run->attempt.result);
    run->attempt = (struct attempt){ 0 };
}

/* A cancellation is an end, once the run has been seen to die of it. */
enum progress execute_progress(const struct run *run)
{
    const struct plan *plan = &run->preparation.plan;
    const struct outcome *outcome = &run->attempt.execution.outcome;
    if (!run->attempt.was_executed)
        return PROGRESS_NEVER_STARTED;
    if (run->member.has_joined)
        return run->member.progress;
    enum progress progress = verdict_progress(plan, outcome);
    bool was_seen = run->attempt.was_cut_short && outcome->step_count > plan->main_step;
    return progress == PROGRESS_UNKNOWN && was_seen ? PROGRESS_ENDED : progress;
}

struct json *execute_take_result(struct run *run)
{
    return TAKE(run->attempt.result);
}
