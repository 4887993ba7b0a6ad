#include "worker/executor/calls.h"

#include <signal.h>
#include <sys/socket.h>

#include "shared/base/clock.h"
#include "worker/executor/slot.h"

/* The backend's timeout for the command, which is to serve for as long as the pool keeps it. */
#define LIFETIME_MS (3650 * MS_PER_DAY)
/* From the end of its standard input until a resident is killed. */
#define GRACE_MS 500
#define READY_LINE_BYTES (64 * KIB)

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
    slot->calls.has_timed_out = slot->calls.phase != RESIDENT_IDLE;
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

/* A backend describes a sandbox only at its end, so one that stays is taken to be like the last. */
static struct sandbox_end describe_kept_sandbox(const struct slot *slot)
{
    const struct sandboxes *sandboxes = slot->sandboxes;
    return (struct sandbox_end){
        .backend = slot->execution->plan->is_for_container ? BACKEND_DOCKER : sandboxes->backend,
        .isolation = sandboxes->isolation,
        .has_cgroup = sandboxes->has_cgroup,
    };
}

static void finish_call(struct slot *slot)
{
    struct execution *call = TAKE(slot->calls.call);
    if (call->outcome.call == CALL_ANSWERED) {
        call->outcome.step_count = call->plan->step_count;
        call->outcome.end = describe_kept_sandbox(slot);
    }
    call->outcome.wall_us = clock_monotonic_us() - slot->calls.called_us;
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
    send_call(slot, call);
}

/* What the resident prints. */

/* Its standard error is another pipe, which may hold what it printed before the line. */
static void become_idle(struct slot *slot)
{
    streams_take_errors(&slot->streams);
    streams_capture(&slot->streams, NULL, NULL);
    slot->calls.phase = RESIDENT_IDLE;
    task_cancel(&slot->calls.deadline);
}

static void on_loaded(struct slot *slot)
{
    struct execution *execution = slot->execution;
    become_idle(slot);
    capture_done(&main_step_of(execution)->output);
    capture_done(&main_step_of(execution)->errors);
    if (!is_kept(slot)) {
        slot->opened_us = clock_monotonic_us();
        send_call(slot, execution);
    } else if (has_outdated_grants(slot)) {
        dismiss(slot);
    } else {
        loop_post(slot->sandboxes->loop, execution->ready);
    }
}

/* After a line that was too long, or a call that was not read to its end, nobody can tell where the
 * resident stands. */
static void on_answered(struct slot *slot, enum finding finding)
{
    struct calls *calls = &slot->calls;
    struct outcome *outcome = &calls->call->outcome;
    outcome->call = CALL_ANSWERED;
    outcome->answer.bytes = buffer_take(&calls->reader.line);
    outcome->answer.truncated = finding == FOUND_TOO_LONG;
    become_idle(slot);
    if (calls->is_ending)
        return;
    if (!is_kept(slot) || finding == FOUND_TOO_LONG || slot->streams.input.rest.size > 0 ||
        has_outdated_grants(slot))
        dismiss(slot);
    if (is_kept(slot))
        finish_call(slot);
}

static void take_finding(struct slot *slot, enum finding finding, const struct buffer *printed)
{
    streams_keep_output(&slot->streams, buffer_slice(printed));
    if (finding != FOUND_NOTHING && slot->calls.phase == RESIDENT_CALLED)
        on_answered(slot, finding);
    else if (finding != FOUND_NOTHING && !slot->calls.is_ending)
        on_loaded(slot);
}

static void sift(struct streams *streams, struct slice chunk)
{
    struct slot *slot = CONTAINER_OF(streams, struct slot, streams);
    if (slot->calls.phase == RESIDENT_IDLE)
        return;
    AUTO_BUFFER struct buffer printed = { 0 };
    take_finding(slot, answer_reader_feed(&slot->calls.reader, chunk, &printed), &printed);
}

/* The resident's step. */

void calls_begin(struct slot *slot, struct step_spec *step)
{
    struct calls *calls = &slot->calls;
    *calls = (struct calls){ RESIDENT_LOADING, .deadline.run = on_deadline };
    answer_reader_expect(&calls->reader, NULL, READY_LINE_BYTES);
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
    if (calls->phase != RESIDENT_IDLE) {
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
    calls_done(calls);
}

void calls_finish(struct slot *slot)
{
    struct execution *holder = slot->execution, *call = slot->calls.call;
    calls_end(slot, NULL);
    if (call && call != holder) {
        call->outcome.step_count = holder->outcome.step_count;
        call->outcome.end = holder->outcome.end;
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
