#include "worker/executor/calls.h"

#include <signal.h>
#include <sys/socket.h>

#include "shared/base/clock.h"
#include "worker/executor/slot.h"
#include "worker/plan/python.h"

/* The backend's timeout for the command, which is to serve for as long as the pool keeps it. */
#define LIFETIME_MS (3650 * MS_PER_DAY)
/* From the end of its standard input until a resident is killed. */
#define GRACE_MS 500
#define READY_LINE_BYTES (64 * KIB)
/* A shorter pause between calls is not measured, and so counts towards the next. */
#define PAUSE_US 1000

static bool is_kept(const struct slot *slot)
{
    return slot->execution->ready != NULL;
}

static struct step_outcome *main_step_of(struct execution *execution)
{
    return &execution->outcome.steps[execution->plan->main_step];
}

/* Ending the resident. */

/* If the backend cannot be told, the slot finds its socket closed, and gives up. */
static void kill_resident(struct slot *slot)
{
    slot->calls.is_ending = true;
    if (message_send(slot->socket.fd, &(struct message){ MESSAGE_SIGNAL, .signal = SIGKILL }) < 0)
        shutdown(slot->socket.fd, SHUT_RDWR);
}

static void on_deadline(struct task *task)
{
    struct slot *slot = CONTAINER_OF(task, struct slot, calls.deadline);
    slot->calls.has_timed_out = !slot->calls.is_ending && slot->calls.phase != RESIDENT_IDLE;
    kill_resident(slot);
}

static void dismiss(struct slot *slot)
{
    slot->calls.is_ending = true;
    slot->execution->outcome.stopped |= is_kept(slot);
    streams_end_input(&slot->streams);
    loop_post_after(slot->sandboxes->loop, &slot->calls.deadline, GRACE_MS);
}

bool calls_dismiss(struct slot *slot)
{
    if (slot->calls.phase == RESIDENT_IDLE && is_kept(slot) && !slot->calls.is_ending) {
        dismiss(slot);
        return true;
    }
    slot->calls.is_ending = true;
    return false;
}

static bool has_outdated_grants(const struct slot *slot)
{
    const struct sandbox_spec *sandbox = &slot->execution->plan->sandbox;
    return slot->has_old_grants && (sandbox->has_network || sandbox->mount_sources.count > 0);
}

void calls_heed_grants(struct slot *slot)
{
    if (slot->calls.phase == RESIDENT_IDLE && !slot->calls.is_ending && has_outdated_grants(slot))
        dismiss(slot);
}

/* A call. */

static void send_call(struct slot *slot, struct execution *call)
{
    struct calls *calls = &slot->calls;
    const struct plan *plan = call->plan;
    const struct step *step = &plan->steps[plan->main_step];
    calls->phase = RESIDENT_CALLED;
    calls->call = call;
    calls->called_us = clock_monotonic_us();
    call->outcome.call = CALL_SENT;
    answer_reader_expect(&calls->reader, plan->resident.id.text, plan->resident.answer_limit);
    streams_capture(&slot->streams, step, main_step_of(call));
    streams_send(&slot->streams, buffer_slice(&plan->resident.call));
    loop_post_after(slot->sandboxes->loop, &calls->deadline, step->spec.timeout_ms);
}

static void measure(struct slot *slot, enum resident_phase phase)
{
    slot->calls.phase = phase;
    slot->calls.is_measuring = true;
    const struct message message = { MESSAGE_MEASURE, .precedes_call = phase == RESIDENT_CHOSEN };
    if (message_send(slot->socket.fd, &message) < 0)
        shutdown(slot->socket.fd, SHUT_RDWR);
}

/* A container's measure also waits for a place, and for what is still on its way from there. */
static void begin_call(struct slot *slot, struct execution *call)
{
    struct calls *calls = &slot->calls;
    calls->call = call;
    calls->called_us = clock_monotonic_us();
    calls->answered_us = calls->limits_met = 0;
    if (call->plan->is_for_container || calls->called_us - calls->measured_us > PAUSE_US)
        measure(slot, RESIDENT_CHOSEN);
    else
        send_call(slot, call);
}

static void finish_call(struct slot *slot)
{
    const struct calls *calls = &slot->calls;
    struct execution *call = TAKE(slot->calls.call);
    if (call->outcome.call == CALL_ANSWERED)
        call->outcome.step_count = call->plan->step_count;
    call->outcome.wall_us =
        (calls->answered_us > 0 ? calls->answered_us : clock_monotonic_us()) - calls->called_us;
    call->slot = NULL;
    loop_post(slot->sandboxes->loop, call->done);
}

/* What an idle resident has printed belongs to no run, and is dropped before the call. */
void calls_join(struct loop *loop, struct execution *call)
{
    struct slot *slot = call->joins->slot;
    outcome_init(&call->outcome, call->plan);
    if (!slot || slot->calls.phase != RESIDENT_IDLE || slot->calls.is_ending ||
        !streams_catch_up(&slot->streams)) {
        loop_post(loop, call->done);
        return;
    }
    call->slot = slot;
    begin_call(slot, call);
}

/* Measures. */

/* Its standard error is another pipe, which may hold what it printed before the line. */
static void become_idle(struct slot *slot)
{
    streams_take_errors(&slot->streams);
    streams_capture(&slot->streams, NULL, NULL);
    slot->calls.phase = RESIDENT_IDLE;
    task_cancel(&slot->calls.deadline);
}

static void end_load(struct slot *slot)
{
    struct execution *execution = slot->execution;
    become_idle(slot);
    capture_done(&main_step_of(execution)->output);
    capture_done(&main_step_of(execution)->errors);
    if (!is_kept(slot)) {
        slot->opened_us = clock_monotonic_us();
        begin_call(slot, execution);
    } else if (has_outdated_grants(slot)) {
        dismiss(slot);
    } else {
        loop_post(slot->sandboxes->loop, execution->ready);
    }
}

/* After a line that was too long, or a call that was not read to its end, nobody can tell where the
 * resident stands. One that has filled its disk or its table of processes, or has lost a process,
 * would fail later runs too. */
static bool may_serve_again(const struct slot *slot, const struct outcome *outcome)
{
    return is_kept(slot) && !outcome->answer.truncated && slot->streams.input.rest.size == 0 &&
           !(outcome->end.limits_met & (MET_DISK | MET_PROCESSES)) && outcome->end.oom_kills == 0 &&
           !has_outdated_grants(slot);
}

static void end_call(struct slot *slot, const struct sandbox_end *used)
{
    struct outcome *outcome = &slot->calls.call->outcome;
    outcome->end = *used;
    become_idle(slot);
    if (!may_serve_again(slot, outcome))
        dismiss(slot);
    if (is_kept(slot))
        finish_call(slot);
}

/* The call of a resident that is ending is over with the sandbox, whose end has the call's usage.
 * So has the call of one that is not kept, together with the usage of its load. */
void calls_take_measure(struct slot *slot, const struct sandbox_end *used)
{
    struct calls *calls = &slot->calls;
    calls->is_measuring = false;
    calls->measured_us = clock_monotonic_us();
    if (calls->phase != RESIDENT_ANSWERED || !calls->is_ending) {
        if (used->cpu_us < INT64_MAX - calls->measured_cpu_us) /* A container may say anything. */
            calls->measured_cpu_us += used->cpu_us;
        if (used->oom_kills < INT64_MAX - calls->measured_oom_kills)
            calls->measured_oom_kills += used->oom_kills;
    }
    if (calls->phase == RESIDENT_ANSWERED)
        calls->limits_met = used->limits_met;
    if (calls->is_ending)
        return;
    if (calls->phase == RESIDENT_LOADED) {
        end_load(slot);
    } else if (calls->phase == RESIDENT_ANSWERED) {
        end_call(slot, used);
    } else {
        streams_catch_up(&slot->streams);
        send_call(slot, calls->call);
    }
}

/* What the resident prints. */

static bool awaits_line(const struct calls *calls)
{
    return calls->phase == RESIDENT_LOADING || calls->phase == RESIDENT_CALLED;
}

static void on_answered(struct slot *slot, enum finding finding)
{
    struct calls *calls = &slot->calls;
    struct outcome *outcome = &calls->call->outcome;
    outcome->call = CALL_ANSWERED;
    outcome->answer.bytes = buffer_take(&calls->reader.line);
    outcome->answer.truncated = finding == FOUND_TOO_LONG;
    calls->answered_us = clock_monotonic_us();
    calls->phase = RESIDENT_ANSWERED;
    if (!calls->is_ending)
        measure(slot, RESIDENT_ANSWERED);
}

static void take_finding(struct slot *slot, enum finding finding, const struct buffer *printed)
{
    streams_keep_output(&slot->streams, buffer_slice(printed));
    if (finding != FOUND_NOTHING && slot->calls.phase == RESIDENT_CALLED)
        on_answered(slot, finding);
    else if (finding != FOUND_NOTHING && !slot->calls.is_ending)
        measure(slot, RESIDENT_LOADED);
}

static void sift(struct streams *streams, struct slice chunk)
{
    struct slot *slot = CONTAINER_OF(streams, struct slot, streams);
    if (!awaits_line(&slot->calls))
        return;
    AUTO_BUFFER struct buffer printed = { 0 };
    take_finding(slot, answer_reader_feed(&slot->calls.reader, chunk, &printed), &printed);
}

/* The resident's step. */

void calls_begin(struct slot *slot, struct step_spec *step)
{
    struct calls *calls = &slot->calls;
    *calls = (struct calls){ RESIDENT_LOADING, .deadline.run = on_deadline };
    answer_reader_expect(&calls->reader, python_ready_id(step), READY_LINE_BYTES);
    slot->streams.sift = sift;
    step->timeout_ms = LIFETIME_MS;
    loop_post_after(slot->sandboxes->loop, &calls->deadline,
                    slot->execution->plan->resident.load_ms);
}

void calls_end(struct slot *slot, struct step_exit *exit)
{
    struct calls *calls = &slot->calls;
    if (calls->phase == RESIDENT_ABSENT)
        return;
    calls->is_ending = true;
    streams_drain(&slot->streams);
    if (awaits_line(calls)) {
        AUTO_BUFFER struct buffer printed = { 0 };
        take_finding(slot, answer_reader_finish(&calls->reader, &printed), &printed);
    }
    /* Without `exit` the process may live on for a moment, and still read its call. */
    if (exit && calls->phase == RESIDENT_CALLED && !calls->has_timed_out &&
        streams_input_is_unread(&slot->streams))
        calls->call->outcome.call = CALL_UNSENT;

    if (exit && calls->call && calls->call->outcome.call == CALL_ANSWERED)
        *exit = (struct step_exit){ 0 };
    else if (exit)
        exit->timed_out |= calls->has_timed_out && exit->signal == SIGKILL;
    calls->phase = RESIDENT_ABSENT;
    calls->is_measuring = false;
    calls_done(calls);
}

static struct sandbox_end since_last_measure(const struct calls *calls, struct sandbox_end end)
{
    end.cpu_us -= end.cpu_us < calls->measured_cpu_us ? end.cpu_us : calls->measured_cpu_us;
    end.oom_kills -=
        end.oom_kills < calls->measured_oom_kills ? end.oom_kills : calls->measured_oom_kills;
    end.limits_met |= calls->limits_met;
    return end;
}

void calls_finish(struct slot *slot)
{
    struct execution *holder = slot->execution, *call = slot->calls.call;
    calls_end(slot, NULL);
    if (call && call == holder) {
        call->outcome.end.limits_met |= slot->calls.limits_met;
    } else if (call) {
        call->outcome.step_count = holder->outcome.step_count;
        call->outcome.end = since_last_measure(&slot->calls, holder->outcome.end);
        main_step_of(call)->exit = main_step_of(holder)->exit;
        finish_call(slot);
    }
    slot->calls.call = NULL;
}

void calls_done(struct calls *calls)
{
    task_cancel(&calls->deadline);
    answer_reader_done(&calls->reader);
}
