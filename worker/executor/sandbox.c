#include "worker/executor/sandbox.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "shared/base/clock.h"
#include "shared/base/file.h"
#include "worker/executor/slot.h"

/* How long after its timeout, or after SIGKILL, a joined step's end may stay unreported. */
#define OVERDUE_MS (10 * MS_PER_SECOND)

static void on_socket(struct watch *watch);
static void finish(struct slot *slot);

static bool is_holder(const struct execution *execution)
{
    return execution->plan->sandbox.is_joinable && !execution->joins;
}

/* `cause` is why the sandbox has ended, if it says so. */
static void turn_away(struct slot *joiner, const struct error *cause)
{
    struct error *error = &joiner->execution->outcome.end.error;
    if (cause->code != ERR_NONE)
        *error = *cause;
    else
        error_record(error, ERR_SYSTEM, 0, "the kept sandbox has ended");
    if (joiner->has_sent_main_step)
        error->code = ERR_SYSTEM;
    else if (error->code == ERR_SYSTEM)
        error->code = ERR_ISOLATION_UNAVAILABLE;
    finish(joiner);
}

static void release_joiners(struct slot *holder, const struct sandbox_end *end)
{
    for (struct slot *joiner; (joiner = LIST_POP(&holder->joiners, struct slot, among_joiners));) {
        joiner->holder = NULL;
        /* An EXITED and a CLOSED may still wait there. */
        for (int i = 0; i < 2 && joiner->execution; i++)
            on_socket(&joiner->socket);
        if (joiner->execution && !joiner->has_sent_main_step)
            joiner->execution->outcome.end = *end;
        if (joiner->execution)
            turn_away(joiner, &end->error);
    }
    holder->is_ready = false;
}

static void finish(struct slot *slot)
{
    calls_finish(slot);
    struct execution *execution = TAKE(slot->execution);
    release_joiners(slot, &execution->outcome.end);
    link_remove(&slot->among_joiners);
    task_cancel(&slot->overdue);
    slot->holder = NULL;
    streams_close(&slot->streams);
    execution->outcome.wall_us = clock_monotonic_us() - slot->opened_us;
    execution->slot = NULL;
    if (slot->has_old_grants || execution->joins)
        fd_close(&slot->socket.fd);
    slot->has_old_grants = false;
    if (execution->joins)
        list_append(&slot->sandboxes->idle, &slot->link);
    else
        list_insert_after(&slot->sandboxes->idle, NULL, &slot->link);
    loop_post(slot->sandboxes->loop, execution->done);
}

/* Hanging up kills whatever is left of the sandbox. A joined plan's step can then be ended only
 * with the whole sandbox. The cause is in errno. */
static void give_up(struct slot *slot, enum error_code code, const char *action)
{
    struct slot *holder = slot->holder;
    if (slot->execution) {
        if (slot->execution->joins)
            code = slot->has_sent_main_step ? ERR_SYSTEM : ERR_ISOLATION_UNAVAILABLE;
        error_record(&slot->execution->outcome.end.error, code, errno, "%s", action);
        finish(slot);
    }
    fd_close(&slot->socket.fd);
    if (holder)
        sandbox_stop(holder->execution);
}

/* Without root, a run can stop the process that keeps a joined step's time. */
static void on_overdue(struct task *task)
{
    errno = ETIMEDOUT;
    give_up(CONTAINER_OF(task, struct slot, overdue), ERR_SYSTEM, "end a step in a kept sandbox");
}

/* The docker helper keeps a deadline of its own, as only it knows when a step begins. */
static void expect_end(struct slot *slot, int64_t within_ms)
{
    if (slot->holder && !slot->execution->plan->is_for_container)
        loop_post_after(slot->sandboxes->loop, &slot->overdue, within_ms + OVERDUE_MS);
}

static bool has_begun(const struct slot *slot)
{
    return slot->execution->outcome.step_count > slot->execution->plan->main_step;
}

static void send_or_give_up(struct slot *slot, const struct message *message)
{
    if (message_send(slot->socket.fd, message) < 0)
        give_up(slot, has_begun(slot) ? ERR_SYSTEM : ERR_ISOLATION_UNAVAILABLE,
                "reach the sandbox");
}

static void spawn_next(struct slot *slot)
{
    const struct plan *plan = slot->execution->plan;
    struct outcome *outcome = &slot->execution->outcome;
    if (!plan_goes_on(plan, outcome)) {
        send_or_give_up(slot, &(struct message){ .type = MESSAGE_CLOSE });
        return;
    }

    const struct step *step = &plan->steps[outcome->step_count];
    struct message message = { MESSAGE_SPAWN, .spawn = step->spec, .fd_count = STREAM_COUNT };
    message.spawn.is_last = outcome->step_count + 1 == plan->step_count;
    int64_t left_ms = plan->shared_timeout_ms - slot->commands_us / 1000;
    if (plan->shared_timeout_ms > 0 && step->spec.kind == STEP_COMMAND &&
        left_ms < step->spec.timeout_ms)
        message.spawn.timeout_ms = left_ms > 1 ? left_ms : 1;
    struct console *console =
        plan_is_main_step(plan, outcome->step_count) ? slot->execution->console : NULL;
    slot->spawned_us = clock_monotonic_us();
    if (plan_is_resident(plan) && outcome->step_count == plan->main_step)
        calls_begin(slot, &message.spawn);
    if (streams_open(&slot->streams, step, &outcome->steps[outcome->step_count], console,
                     message.fds) < 0) {
        give_up(slot, has_begun(slot) ? ERR_SYSTEM : ERR_ISOLATION_UNAVAILABLE, "make pipes");
        return;
    }
    expect_end(slot, message.spawn.timeout_ms);
    send_or_give_up(slot, &message);
    slot->has_sent_main_step |= outcome->step_count >= plan->main_step;
    for (size_t i = 0; i < STREAM_COUNT; i++)
        fd_close(&message.fds[i]);
}

static void on_exited(struct slot *slot, const struct step_exit *exit)
{
    const struct plan *plan = slot->execution->plan;
    struct outcome *outcome = &slot->execution->outcome;
    struct step_outcome *step = &outcome->steps[outcome->step_count];
    step->exit = *exit;
    calls_end(slot, &step->exit);
    streams_close(&slot->streams);
    step->wall_us = clock_monotonic_us() - slot->spawned_us;
    if (plan->steps[outcome->step_count].spec.kind == STEP_COMMAND)
        slot->commands_us += step->wall_us;
    /* The backend's clock counts whole milliseconds. */
    outcome->is_late =
        plan->shared_timeout_ms > 0 && slot->commands_us / 1000 + 1 >= plan->shared_timeout_ms;
    if (++outcome->step_count < plan->step_count)
        spawn_next(slot);
}

/* Hands one end of a new socket over `via_fd`, and makes the other the slot's. */
static int connect_slot(struct slot *slot, int via_fd, enum message_type type)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;
    AUTO_CLOSE int theirs = pair[1];
    slot->socket.fd = pair[0];
    struct message message = { .type = type, .fds = { theirs }, .fd_count = 1 };
    if (fcntl(slot->socket.fd, F_SETFL, O_NONBLOCK) < 0 || message_send(via_fd, &message) < 0)
        return -1;
    return loop_watch(slot->sandboxes->loop, &slot->socket, EPOLLIN);
}

static void join(struct slot *slot)
{
    if (connect_slot(slot, slot->holder->socket.fd, MESSAGE_JOIN) < 0)
        give_up(slot, ERR_ISOLATION_UNAVAILABLE, "join the kept sandbox");
    else
        spawn_next(slot);
}

static void on_ready(struct slot *holder)
{
    holder->is_ready = true;
    LIST_FOR_EACH(joiner, &holder->joiners, struct slot, among_joiners)
        if (holder->execution && !holder->execution->outcome.stopped)
            join(joiner);
}

static void on_closed(struct slot *slot, const struct sandbox_end *end)
{
    struct slot *holder = slot->holder;
    slot->execution->outcome.end = *end;
    finish(slot);
    if (end->error.code != ERR_ISOLATION_UNAVAILABLE && end->error.code != ERR_HOST_OUT_OF_MEMORY &&
        end->error.code != ERR_SYSTEM)
        return;
    fd_close(&slot->socket.fd); /* The cause may pass, so the next run gets a new keeper. */
    if (holder)
        sandbox_stop(holder->execution);
}

static void on_socket(struct watch *watch)
{
    struct slot *slot = CONTAINER_OF(watch, struct slot, socket);
    AUTO_MESSAGE struct message message = { 0 };
    int status = watch->fd < 0 ? 0 : message_receive(watch->fd, &message);
    if (watch->fd < 0 || (status < 0 && errno == EAGAIN))
        return;

    struct execution *execution = slot->execution;
    if (status > 0 && execution && message.type == MESSAGE_CLOSED) {
        on_closed(slot, &message.closed);
    } else if (status > 0 && message.type == MESSAGE_MEASURED && slot->calls.is_measuring) {
        calls_take_measure(slot, &message.closed);
    } else if (status > 0 && execution && message.type == MESSAGE_READY && is_holder(execution) &&
               !slot->is_ready) {
        on_ready(slot);
    } else if (status > 0 && execution && message.type == MESSAGE_EXITED &&
               execution->outcome.step_count < execution->plan->step_count) {
        on_exited(slot, &message.exited);
    } else {
        if (status >= 0)
            errno = status == 0 ? ECONNRESET : EPROTO;
        give_up(slot, ERR_SYSTEM, "follow the sandbox to its end");
    }
}

static void ask_to_join(struct slot *slot, const struct execution *holding)
{
    if (!holding->slot || holding->outcome.stopped) {
        turn_away(slot, &holding->outcome.end.error);
        return;
    }
    slot->holder = holding->slot;
    list_append(&slot->holder->joiners, &slot->among_joiners);
    if (slot->holder->is_ready)
        join(slot);
}

/* A plan that joins a sandbox needs no keeper, so it takes only a slot that has none. */
static struct slot *find_idle(struct sandboxes *sandboxes, bool joins)
{
    if (!joins)
        return LIST_FIRST(&sandboxes->idle, struct slot, link);
    struct slot *last = LINK_OWNER(sandboxes->idle.last, struct slot, link);
    return last && last->socket.fd < 0 ? last : NULL;
}

void sandbox_execute(struct sandboxes *sandboxes, struct execution *execution)
{
    if (execution->joins && execution->joins->ready) {
        calls_join(sandboxes->loop, execution);
        return;
    }
    struct slot *slot = find_idle(sandboxes, execution->joins);
    if (!slot) {
        slot = NEW(struct slot);
        slot->sandboxes = sandboxes;
        slot->socket = (struct watch){ on_socket, -1 };
        slot->overdue.run = on_overdue;
        streams_init(&slot->streams, sandboxes->loop);
    }
    list_append(&sandboxes->busy, &slot->link);
    slot->execution = execution;
    slot->opened_us = clock_monotonic_us();
    slot->commands_us = 0;
    execution->slot = slot;
    outcome_init(&execution->outcome, execution->plan);
    slot->has_sent_main_step = false;
    if (execution->joins) {
        ask_to_join(slot, execution->joins);
        return;
    }

    struct message open = { .type = MESSAGE_OPEN, .open = execution->plan->sandbox };
    open.open.is_resident = plan_is_resident(execution->plan);
    if (open.open.has_network)
        open.open.denied = sandboxes->denied;
    if ((slot->socket.fd < 0 && connect_slot(slot, sandboxes->control.fd, MESSAGE_CONNECT) < 0) ||
        message_send(slot->socket.fd, &open) < 0)
        give_up(slot, ERR_ISOLATION_UNAVAILABLE, "open a sandbox");
    else if (!is_holder(execution))
        spawn_next(slot);
}

void sandboxes_deny(struct sandboxes *sandboxes, const struct strings *ranges)
{
    strings_done(&sandboxes->denied);
    strings_add_all(&sandboxes->denied, ranges);
    const struct message message = { .type = MESSAGE_DENY, .deny = *ranges };
    /* To give up on a holder here would take its joiners out of the list as well. */
    LIST_FOR_EACH(slot, &sandboxes->busy, struct slot, link) {
        if (slot->execution->joins || !slot->execution->plan->sandbox.has_network)
            continue;
        if (!is_holder(slot->execution))
            send_or_give_up(slot, &message);
        else if (message_send(slot->socket.fd, &message) < 0)
            shutdown(slot->socket.fd, SHUT_RDWR);
    }
}

void sandboxes_settle_grants(struct sandboxes *sandboxes, bool adopts)
{
    /* A launcher that cannot be told has died, which on_control() reports. */
    message_send(sandboxes->control.fd,
                 &(struct message){ MESSAGE_GRANTS, .adopts_grants = adopts });
    if (!adopts)
        return;
    LIST_FOR_EACH(slot, &sandboxes->idle, struct slot, link)
        fd_close(&slot->socket.fd);
    LIST_FOR_EACH(slot, &sandboxes->busy, struct slot, link) {
        slot->has_old_grants = true;
        calls_heed_grants(slot);
    }
}

void sandbox_stop(struct execution *execution)
{
    if (!execution->slot || execution->outcome.stopped)
        return;
    execution->outcome.stopped = true;
    if (calls_dismiss(execution->slot))
        return;
    if (execution->slot->socket.fd < 0) { /* It waits for its holder's sandbox. */
        error_record(&execution->outcome.end.error, ERR_CANCELLED, 0,
                     "the run was stopped before it began");
        finish(execution->slot);
        return;
    }
    expect_end(execution->slot, 0);
    const struct message message = { is_holder(execution) ? MESSAGE_CLOSE : MESSAGE_SIGNAL,
                                     .signal = SIGKILL };
    if (message_send(execution->slot->socket.fd, &message) < 0)
        give_up(execution->slot, ERR_SYSTEM, "stop the sandbox");
}

/* A step has a console only until its end is known, so no later step gets the message. */
static bool tell_main_step(struct execution *execution, const struct message *message)
{
    struct slot *slot = execution->slot;
    return slot && slot->streams.console && message_send(slot->socket.fd, message) == 0;
}

void sandbox_pass_typed(struct execution *execution)
{
    if (execution->slot && execution->slot->streams.console)
        streams_feed(&execution->slot->streams);
}

bool sandbox_resize(struct execution *execution, const struct terminal_size *window)
{
    return tell_main_step(execution, &(struct message){ MESSAGE_RESIZE, .resize = *window });
}

bool sandbox_interrupt(struct execution *execution, int signal)
{
    bool is_told = tell_main_step(execution, &(struct message){ MESSAGE_SIGNAL, .signal = signal });
    execution->outcome.interrupted |= is_told;
    return is_told;
}

static void on_control(struct watch *watch)
{
    struct sandboxes *sandboxes = CONTAINER_OF(watch, struct sandboxes, control);
    struct error err;
    error_record(&err, ERR_SYSTEM, 0, "the launcher has died, and every run with it");
    loop_watch(sandboxes->loop, watch, 0);
    loop_fail(sandboxes->loop, &err);
}

struct sandboxes *sandboxes_new(struct loop *loop, int control_fd)
{
    struct sandboxes *sandboxes = NEW(struct sandboxes);
    sandboxes->loop = loop;
    sandboxes->control = (struct watch){ on_control, control_fd };
    loop_watch(loop, &sandboxes->control, EPOLLIN);
    return sandboxes;
}

static void free_slots(struct list *slots)
{
    for (struct slot *slot; (slot = LIST_POP(slots, struct slot, link));) {
        fd_close(&slot->socket.fd);
        streams_close(&slot->streams);
        task_cancel(&slot->overdue);
        calls_done(&slot->calls);
        free(slot);
    }
}

void sandboxes_free(struct sandboxes *sandboxes)
{
    if (!sandboxes)
        return;
    free_slots(&sandboxes->idle);
    free_slots(&sandboxes->busy);
    strings_done(&sandboxes->denied);
    free(sandboxes);
}
