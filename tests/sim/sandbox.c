#include "tests/sim/sandbox.h"

#include <signal.h>
#include <stdlib.h>

#include "tests/sim/chance.h"
#include "tests/sim/checks.h"
#include "tests/sim/faults.h"
#include "tests/sim/kernel.h"
#include "tests/sim/sharing.h"
#include "tests/sim/trace.h"
#include "worker/executor/sandbox.h"

struct sandboxes {
    struct process *process;
    struct descriptor *descriptor;
    struct watch watch;
    size_t busy;
    struct list ended; /* Slots whose end the worker has yet to read. */
};

struct slot {
    struct link link;
    struct sandboxes *sandboxes;
    struct execution *execution;
    struct job *job;         /* NULL for the trial with which a worker starts. */
    struct attempt *attempt; /* NULL unless a job's command has started. */
    int64_t opened_us;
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

static void exit_normally(struct slot *slot)
{
    struct attempt *attempt = slot->attempt;
    struct execution *execution = slot->execution;
    if (attempt) {
        AUTO_FREE char *output = attempt_print(attempt);
        buffer_add_text(&execution->outcome.steps[execution->plan->main_step].output.bytes, output);
        attempt->has_exited = true;
        faults_notice(MOMENT_RUN_ENDS, slot->sandboxes->process);
    }
    end_steps(slot, (struct step_exit){ .code = attempt ? attempt->exit_code : 0 });
    close_slot(slot, attempt && attempt->exit_code ? "fails" : "succeeds");
}

static void meet_fate(void *subject)
{
    struct slot *slot = subject;
    if (slot->link.list != &open_slots)
        return;
    struct outcome *outcome = &slot->execution->outcome;
    switch (slot->job ? slot->job->fate : FATE_RUNS) {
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

static void start_attempt(struct slot *slot, const struct plan *plan)
{
    const struct strings *argv = &plan->steps[plan->main_step].spec.argv;
    struct attempt *attempt = slot->attempt = attempt_new(slot->job, slot->sandboxes->process);
    attempt->exit_code = slot->job->starts < slot->job->failures;
    faults_notice(MOMENT_RUN_STARTS, slot->sandboxes->process);
    slot->job->runner = slot->sandboxes->process;
    digest_parse(plan->sandbox.tree, &attempt->base);
    check_config_is_current(attempt, plan);
    check_attempt_start(attempt, argv->count > 1 ? (int)strtol(argv->items[1], NULL, 10) : 0,
                        plan->sandbox.memory_bytes);
}

static struct usage usage_of(const struct sandboxes *sandboxes)
{
    struct usage usage = { 0 };
    LIST_FOR_EACH(slot, &open_slots, struct slot, link) {
        if (slot->sandboxes == sandboxes && slot->job) {
            usage.slots[slot->job->route]++;
            usage.memory_bytes += slot->execution->plan->sandbox.memory_bytes;
        }
    }
    return usage;
}

void sandbox_execute(struct sandboxes *sandboxes, struct execution *execution)
{
    const struct plan *plan = execution->plan;
    const char *run_id =
        strings_variable(&plan->steps[plan->main_step].spec.environment, "RUNFLEET_RUN_ID");
    struct slot *slot = execution->slot = NEW(struct slot);
    *slot = (struct slot){ .sandboxes = sandboxes,
                           .execution = execution,
                           .job = run_id ? job_named(run_id) : NULL,
                           .opened_us = now_us() };
    outcome_init(&execution->outcome, plan);
    list_append(&open_slots, &slot->link);
    check_busy_slots(sandboxes->process, ++sandboxes->busy);
    struct usage usage = usage_of(sandboxes);
    check_usage(sandboxes->process, &usage);

    bool starts =
        slot->job && slot->job->fate != FATE_NOT_FOUND && slot->job->fate != FATE_NO_ISOLATION;
    if (starts)
        start_attempt(slot, plan);
    timeline_after(starts ? slot->job->duration_us : MILLISECONDS, meet_fate, slot);
}

void sandbox_stop(struct execution *execution)
{
    struct slot *slot = execution->slot;
    if (!slot || execution->outcome.stopped)
        return;
    execution->outcome.stopped = true;
    if (slot->link.list != &open_slots || !slot->attempt)
        return;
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
    for (struct slot *slot; (slot = LIST_POP(&sandboxes->ended, struct slot, link));) {
        slot->execution->outcome.wall_us = now_us() - slot->opened_us;
        slot->execution->slot = NULL;
        sandboxes->busy--;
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
