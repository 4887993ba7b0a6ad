#include "tests/sim/sandbox.h"

#include <signal.h>
#include <stdlib.h>

#include "tests/sim/batches.h"
#include "tests/sim/chance.h"
#include "tests/sim/checks.h"
#include "tests/sim/faults.h"
#include "tests/sim/kernel.h"
#include "tests/sim/residents.h"
#include "tests/sim/setup.h"
#include "tests/sim/sharing.h"
#include "tests/sim/trace.h"
#include "worker/executor/sandbox.h"

struct sandboxes {
    struct process *process;
    struct descriptor *descriptor;
    struct watch watch;
    size_t busy;
    struct list ended;  /* Slots whose end the worker has yet to read. */
    struct list loaded; /* The same for holders whose residents have loaded. */
};

struct slot {
    struct link link;
    struct sandboxes *sandboxes;
    struct execution *execution;
    struct job *job;         /* NULL for the trial with which a worker starts. */
    struct attempt *attempt; /* NULL unless a job's command has started. */
    struct sim_batch *batch; /* NULL unless it runs one. Then those two are of its first job. */
    int64_t opened_us;

    /* Of a holder. */
    struct resident resident;
    enum load_fate load_fate;
    struct link in_loaded;
    /* Of a call. */
    struct slot *holder;

    /* Of the holder of a workspace's sandbox: the latest run in it. */
    const struct attempt *latest;
    /* Of a plan that has joined such a sandbox. */
    struct slot *kept;
};

static struct list open_slots;

static void report_end(void *subject)
{
    struct slot *slot = subject;
    list_append(&slot->sandboxes->ended, &slot->link);
    descriptor_set_readable(slot->sandboxes->descriptor);
}

/* The sandbox takes a moment to close, in which the worker may still try to stop it. */
static void close_slot(struct slot *slot, const char *how)
{
    link_remove(&slot->link);
    if (slot->attempt) {
        check_attempt_end(slot->attempt, how);
        sharing_note_end(slot->attempt);
        for (int i = 1; slot->batch && i < slot->batch->size; i++)
            check_attempt_end(slot->batch->attempts[i], how);
        if (slot->batch && !slot->attempt->has_exited)
            sim_batch_note_failure(slot->batch);
    }
    timeline_after(chance_scaled(50, 2 * MILLISECONDS), report_end, slot);
}

static void end_steps(struct slot *slot, struct step_exit main_exit)
{
    const struct plan *plan = slot->execution->plan;
    struct outcome *outcome = &slot->execution->outcome;
    outcome->step_count = plan->main_step + 1;
    outcome->steps[plan->main_step].exit = main_exit;
    while (outcome->step_count < plan->step_count && plan_goes_on(plan, outcome))
        outcome->step_count++;
}

/* Residents. */

static bool is_open(const struct slot *slot)
{
    return slot->link.list == &open_slots;
}

static void end_resident(struct slot *holder, struct step_exit exit)
{
    end_steps(holder, exit);
    close_slot(holder, "ends");
}

static void kill_idle_resident(void *subject)
{
    struct slot *holder = subject;
    if (is_open(holder) && !holder->resident.is_called)
        end_resident(holder, (struct step_exit){ .code = -1, .signal = SIGKILL });
}

static void become_idle(struct slot *holder)
{
    holder->resident.is_called = false;
    if (resident_meets_death(&holder->resident))
        timeline_after(chance_scaled(10, 50 * MILLISECONDS), kill_idle_resident, holder);
}

static void end_load(void *subject)
{
    struct slot *holder = subject;
    if (!is_open(holder))
        return;
    if (holder->load_fate == LOAD_FAILS) {
        end_resident(holder, (struct step_exit){ .code = 1 });
    } else if (holder->load_fate == LOAD_HANGS) {
        end_resident(holder, (struct step_exit){ -1, SIGKILL, .timed_out = true });
    } else {
        holder->resident.has_loaded = true;
        list_append(&holder->sandboxes->loaded, &holder->in_loaded);
        descriptor_set_readable(holder->sandboxes->descriptor);
        become_idle(holder);
    }
}

/* A failure is an answer that reports an error, or else a crash. */
static void answer_call(struct slot *call, const char *output, int exit_code)
{
    struct outcome *outcome = &call->execution->outcome;
    if (exit_code != 0 && chance_percent(30)) {
        end_steps(call, (struct step_exit){ .code = exit_code });
        end_resident(call->holder, (struct step_exit){ .code = exit_code });
        return;
    }
    buffer_printf(&outcome->answer.bytes, "{\"%s\": %s}", exit_code ? "error" : "output", output);
    outcome->call = CALL_ANSWERED;
    end_steps(call, (struct step_exit){ 0 });
    become_idle(call->holder);
}

/* Runs. */

static void exit_normally(struct slot *slot)
{
    struct attempt *attempt = slot->attempt;
    struct execution *execution = slot->execution;
    AUTO_FREE char *output = slot->batch ? sim_batch_answer(slot->batch)
                             : attempt   ? attempt_print(attempt)
                                         : NULL;
    int exit_code = slot->batch ? slot->batch->has_failed : attempt ? attempt->exit_code : 0;
    if (attempt) {
        buffer_add_text(&execution->outcome.steps[execution->plan->main_step].output.bytes,
                        output ? output : "");
        attempt->has_exited = true;
        faults_notice(MOMENT_RUN_ENDS, slot->sandboxes->process);
    }
    if (attempt && slot->holder)
        answer_call(slot, output ? output : "\"no\"", exit_code);
    else
        end_steps(slot, (struct step_exit){ .code = exit_code });
    close_slot(slot, exit_code ? "fails" : "succeeds");
}

static enum fate fate_of(const struct slot *slot)
{
    for (int i = 0; slot->batch && i < slot->batch->size; i++)
        if (slot->batch->jobs[i]->fate != FATE_RUNS)
            return slot->batch->jobs[i]->fate;
    return slot->job ? slot->job->fate : FATE_RUNS;
}

static void meet_fate(void *subject)
{
    struct slot *slot = subject;
    if (!is_open(slot))
        return;
    struct outcome *outcome = &slot->execution->outcome;
    switch (fate_of(slot)) {
    case FATE_RUNS:
        exit_normally(slot);
        return;
    case FATE_NOT_FOUND:
        end_steps(slot, (struct step_exit){
                            .code = -1, .error = { ERR_COMMAND_NOT_FOUND, "no such command" } });
        break;
    case FATE_NO_ISOLATION:
        error_record(&outcome->end.error, ERR_ISOLATION_UNAVAILABLE, 0, "no sandbox can be made");
        break;
    case FATE_KILLS_WORKER:
        trace_headline(slot->sandboxes->process->name, "is killed by %s", slot->job->id);
        process_kill(slot->sandboxes->process);
        return;
    case FATE_BREAKS_DOWN:
        outcome->step_count = slot->execution->plan->main_step;
        error_record(&outcome->end.error, ERR_SYSTEM, 0, "the sandbox has broken down");
        break;
    }
    close_slot(slot, "breaks down");
}

static void start_job(struct slot *slot, int index, const struct plan *plan)
{
    const struct strings *argv = &plan->steps[plan->main_step].spec.argv;
    struct job *job = slot->batch ? slot->batch->jobs[index] : slot->job;
    struct attempt *attempt = attempt_new(job, slot->sandboxes->process);
    attempt->exit_code = job->starts < job->failures;
    if (slot->batch)
        sim_batch_add_attempt(slot->batch, index, attempt);
    if (index == 0) {
        slot->attempt = attempt;
        faults_notice(MOMENT_RUN_STARTS, slot->sandboxes->process);
    }
    job->runner = slot->sandboxes->process;
    digest_parse(plan->sandbox.tree, &attempt->base);
    check_config_is_current(attempt, plan);
    check_attempt_start(attempt, argv->count > 1 ? (int)strtol(argv->items[1], NULL, 10) : 0,
                        plan->sandbox.memory_bytes);
}

static void start_attempts(struct slot *slot, const struct plan *plan)
{
    for (int i = 0; i < (slot->batch ? slot->batch->size : 1); i++)
        start_job(slot, i, plan);
    timeline_after(slot->batch ? slot->batch->duration_us : slot->job->duration_us, meet_fate,
                   slot);
}

/* Sandboxes that workspaces keep alive. */

static bool is_holder(const struct execution *execution)
{
    return execution->ready || execution->plan->sandbox.is_joinable;
}

/* A run finds what the one before it has left, whether or not that was saved. */
static void start_in_kept(struct slot *slot)
{
    struct slot *kept = slot->kept;
    const struct attempt *latest = kept->latest;
    digest_parse(kept->execution->plan->sandbox.tree, &slot->attempt->base);
    kept->latest = slot->attempt;
    if (!latest)
        return;
    tally(TALLY_REJOINS);
    if (latest->job->workspace != slot->job->workspace || latest->job->route != slot->job->route)
        fail("keep-alive: %s runs in the sandbox of another workspace", slot->job->id);
    if (!*latest->left.text || !(latest->is_committed || setup.is_once))
        fail("keep-alive: %s finds changes of %s that were not saved", slot->job->id,
             latest->job->id);
    slot->attempt->base = latest->left;
}

/* Now and then a sandbox has died just before a run joins it. */
static bool finds_sandbox_dead(struct slot *slot)
{
    if (slot->job && slot->kept->latest && is_open(slot->kept) && chance_percent(5)) {
        close_slot(slot->kept, "dies");
        slot->kept->execution->outcome.stopped = true;
    }
    if (is_open(slot->kept))
        return false;
    error_record(&slot->execution->outcome.end.error, ERR_ISOLATION_UNAVAILABLE, 0, "it has ended");
    close_slot(slot, "finds its sandbox dead");
    return true;
}

static void end_kept(struct slot *kept)
{
    LIST_FOR_EACH(slot, &open_slots, struct slot, link)
        if (slot->kept == kept)
            fail("keep-alive: %s ends a sandbox under a run", kept->sandboxes->process->name);
    close_slot(kept, "ends");
}

/* Executions. */

static struct usage usage_of(const struct sandboxes *sandboxes)
{
    struct usage usage = { 0 };
    LIST_FOR_EACH(slot, &open_slots, struct slot, link) {
        if (slot->sandboxes != sandboxes)
            continue;
        if (slot->job)
            usage.slots[slot->job->route]++;
        if ((slot->job && !slot->execution->joins) || is_holder(slot->execution))
            usage.memory_bytes += slot->execution->plan->sandbox.memory_bytes;
    }
    return usage;
}

static struct job *job_of(const struct execution *execution)
{
    const struct plan *plan = execution->plan;
    AUTO_JSON struct json *call = NULL;
    if (plan->step_count == 0)
        return NULL;
    if (execution->joins && plan_is_resident(plan))
        json_parse(buffer_slice(&plan->resident.call), &call, &(struct error){ 0 });
    const char *run_id =
        call ? json_get_string(call, "run_id")
             : strings_variable(&plan->steps[plan->main_step].spec.environment, "RUNFLEET_RUN_ID");
    return run_id ? job_named(run_id) : NULL;
}

static void begin_load(struct slot *holder)
{
    int64_t duration_us;
    holder->resident.plan = holder->execution->plan;
    holder->load_fate = resident_begin_load(&duration_us);
    timeline_after(duration_us, end_load, holder);
}

static void begin_call(struct slot *call)
{
    struct slot *holder = call->holder;
    if (is_open(holder) && resident_meets_death(&holder->resident))
        kill_idle_resident(holder);
    if (!is_open(holder)) {
        close_slot(call, "finds its resident dead");
        return;
    }
    check_call(&holder->resident, call->job);
    call->execution->outcome.call = CALL_SENT;
    start_attempts(call, holder->resident.plan);
}

void sandbox_execute(struct sandboxes *sandboxes, struct execution *execution)
{
    const struct plan *plan = execution->plan;
    if (execution->joins && !execution->joins->slot) {
        outcome_init(&execution->outcome, plan);
        loop_post(sandboxes->process->loop, execution->done);
        return;
    }
    struct sim_batch *batch = sim_batch_read(plan);
    struct slot *slot = execution->slot = NEW(struct slot);
    *slot = (struct slot){ .sandboxes = sandboxes,
                           .execution = execution,
                           .job = batch ? batch->jobs[0] : job_of(execution),
                           .batch = batch,
                           .opened_us = now_us() };
    if (execution->joins)
        *(plan_is_resident(plan) ? &slot->holder : &slot->kept) = execution->joins->slot;
    outcome_init(&execution->outcome, plan);
    list_append(&open_slots, &slot->link);
    sandboxes->busy += !is_holder(execution);
    check_busy_slots(sandboxes->process, sandboxes->busy);
    struct usage usage = usage_of(sandboxes);
    check_usage(sandboxes->process, &usage);
    if (plan_is_resident(plan)) {
        (execution->ready ? begin_load : begin_call)(slot);
        return;
    }

    if (is_holder(execution) || (slot->kept && finds_sandbox_dead(slot)))
        return;

    bool starts =
        slot->job && slot->job->fate != FATE_NOT_FOUND && slot->job->fate != FATE_NO_ISOLATION;
    if (starts)
        start_attempts(slot, plan);
    else
        timeline_after(MILLISECONDS, meet_fate, slot);
    if (starts && slot->kept)
        start_in_kept(slot);
}

void sandbox_stop(struct execution *execution)
{
    struct slot *slot = execution->slot;
    if (!slot || execution->outcome.stopped)
        return;
    execution->outcome.stopped = true;
    if (is_open(slot) && slot->resident.is_called)
        fail("residents: %s ends one during a call", slot->sandboxes->process->name);
    if (execution->ready)
        timeline_after(chance_scaled(100, 500 * MILLISECONDS), kill_idle_resident, slot);
    if (is_open(slot) && execution->plan->sandbox.is_joinable)
        end_kept(slot);
    if (!is_open(slot) || !slot->attempt)
        return;
    if (slot->holder)
        end_resident(slot->holder, (struct step_exit){ .code = -1, .signal = SIGKILL });
    end_steps(slot, (struct step_exit){ .code = -1, .signal = SIGKILL });
    close_slot(slot, "is killed");
}

void sandboxes_settle_grants(struct sandboxes *sandboxes, bool adopts)
{
    (void)sandboxes, (void)adopts;
}

static void take_ends(struct watch *watch)
{
    struct sandboxes *sandboxes = CONTAINER_OF(watch, struct sandboxes, watch);
    sandboxes->descriptor->is_readable = false;
    for (struct slot *slot; (slot = LIST_POP(&sandboxes->loaded, struct slot, in_loaded));)
        loop_post(sandboxes->process->loop, slot->execution->ready);
    for (struct slot *slot; (slot = LIST_POP(&sandboxes->ended, struct slot, link));) {
        slot->execution->outcome.wall_us = now_us() - slot->opened_us;
        slot->execution->slot = NULL;
        sandboxes->busy -= !is_holder(slot->execution);
        loop_post(sandboxes->process->loop, slot->execution->done);
    }
}

struct sandboxes *sandboxes_new(struct loop *loop, int control_fd)
{
    (void)control_fd;
    struct sandboxes *sandboxes = NEW(struct sandboxes);
    sandboxes->process = current_process();
    sandboxes->process->loop = loop;
    sandboxes->descriptor = descriptor_new(NULL);
    sandboxes->watch = (struct watch){ take_ends, sandboxes->descriptor->fd };
    loop_watch(loop, &sandboxes->watch, EPOLLIN);
    return sandboxes;
}

void sandboxes_kill_all(const struct process *process)
{
    LIST_FOR_EACH(slot, &open_slots, struct slot, link)
        if (slot->sandboxes->process == process)
            close_slot(slot, "dies with its worker");
}

void sandboxes_free(struct sandboxes *sandboxes)
{
    if (!sandboxes)
        return;
    sandboxes_kill_all(sandboxes->process);
    descriptor_close(sandboxes->descriptor);
}
