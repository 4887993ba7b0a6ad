/* Init's work once its sandbox is made: it runs the steps that it is sent, and is the only clock
 * that their timeouts depend on. */
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shared/base/clock.h"
#include "shared/base/file.h"
#include "worker/sandbox/guest/descendants.h"
#include "worker/sandbox/guest/guest.h"
#include "worker/sandbox/guest/process_usage.h"
#include "worker/sandbox/guest/terminal.h"

int steps_init(struct init *init, const struct guest *guest, int socket_fd)
{
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    *init = (struct init){ .guest = guest,
                           .socket_fd = socket_fd,
                           .children_fd = signalfd(-1, &children, SFD_NONBLOCK | SFD_CLOEXEC),
                           .changes_fd = -1,
                           .proc_fd = -1 };
    return init->children_fd < 0 ? -1 : 0;
}

bool steps_reap(const struct init *init, pid_t step, struct step_exit *exit)
{
    struct signalfd_siginfo ignored;
    if (read(init->children_fd, &ignored, sizeof ignored) < 0)
        return false;

    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
        if (pid == step) {
            exit->code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
            exit->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
            return true;
        }
    }
    return false;
}

bool steps_obey_deny(const struct guest *guest, const struct strings *ranges)
{
    struct error err;
    return !guest->deny || guest->deny(guest->netns, ranges, &err) == 0;
}

/* What init remembers of a resident from one MEASURE to the next. */
struct readings {
    struct process_usage processes;
    int64_t oom_kills;
};

static void readings_done(struct readings *readings)
{
    process_usage_done(&readings->processes);
}

static void answer_measure(const struct init *init, struct readings *readings)
{
    const struct guest *guest = init->guest;
    struct message answer = { MESSAGE_MEASURED, .closed = *guest->end };
    struct sandbox_end *used = &answer.closed;
    used->cpu_us = process_usage_take_cpu_us(&readings->processes, init->proc_fd);
    if (!guest->measure || !guest->measure(guest->cgroup, used))
        used->peak_memory_bytes =
            process_usage_take_peak_bytes(&readings->processes, init->proc_fd);
    used->oom_kills -= readings->oom_kills;
    readings->oom_kills += used->oom_kills;
    if (used->oom_kills == 0)
        used->limits_met &= ~MET_MEMORY;
    if (!guest->local && view_is_full())
        used->limits_met |= MET_DISK;
    message_send(init->socket_fd, &answer);
}

static void take_message(const struct init *init, const struct terminal *terminal,
                         struct readings *readings)
{
    AUTO_MESSAGE struct message message = { 0 };
    bool has_come = message_receive(init->socket_fd, &message) > 0;
    if (has_come && message.type == MESSAGE_SIGNAL) {
        descendants_signal((int)message.signal);
    } else if (has_come && message.type == MESSAGE_RESIZE) {
        terminal_resize(terminal, &message.resize);
    } else if (has_come && message.type == MESSAGE_MEASURE && init->proc_fd >= 0) {
        answer_measure(init, readings);
    } else if (!has_come || message.type != MESSAGE_DENY ||
               !steps_obey_deny(init->guest, &message.deny)) {
        descendants_end();
        _exit(EXIT_FAILED);
    }
}

static void await_step(const struct init *init, int socket_fd, pid_t step, int64_t timeout_ms,
                       struct terminal *terminal, struct step_exit *exit)
{
    int64_t deadline_ms = clock_monotonic_ms() + timeout_ms;
    struct pollfd events[2 + TERMINAL_EVENT_COUNT] = { { init->children_fd, POLLIN, 0 },
                                                       { socket_fd, POLLIN, 0 } };
    DONE(readings_done) struct readings readings = { 0 };
    for (;;) {
        int64_t left_ms = deadline_ms - clock_monotonic_ms();
        if (left_ms <= 0 && !exit->timed_out) {
            exit->timed_out = true;
            descendants_signal(SIGKILL);
        }
        int wait_ms = terminal_watch(terminal, events + 2);
        if (left_ms < wait_ms)
            wait_ms = left_ms > 0 ? (int)left_ms : 1000;
        if (poll(events, ARRAY_LENGTH(events), wait_ms) < 0)
            continue;
        if (events[0].revents && steps_reap(init, step, exit))
            break;
        if (events[1].revents)
            take_message(init, terminal, &readings);
        terminal_relay(terminal, events + 2);
    }
    exit->timed_out &= exit->signal == SIGKILL; /* It may have ended by itself just in time. */
    descendants_end();
}

struct step_exit steps_run(const struct init *init, const struct step_spec *step,
                           const int streams[STREAM_COUNT], bool listens)
{
    struct step_exit exit = { .code = -1 };
    DONE(terminal_close) struct terminal terminal = TERMINAL_NONE;
    if (step->terminal.rows > 0 && terminal_open(&terminal, streams, &step->terminal) < 0) {
        error_record(&exit.error, ERR_ISOLATION_UNAVAILABLE, errno, "give the run a terminal");
        return exit;
    }
    const int on_terminal[] = { terminal.slave_fd, terminal.slave_fd, terminal.slave_fd };
    struct error err;
    if (init->guest->around_start)
        init->guest->around_start(true);
    pid_t pid = step_start(init, step, terminal.slave_fd < 0 ? streams : on_terminal, &err);
    if (init->guest->around_start)
        init->guest->around_start(false);
    if (pid < 0)
        exit.error = err;
    else
        await_step(init, listens ? init->socket_fd : -1, pid, step->timeout_ms, &terminal, &exit);
    return exit;
}

static void answer_spawn(const struct init *init, struct message *request)
{
    if (init->guest->local)
        local_relocate(init->guest->local, &request->spawn);
    const struct message answer = {
        .type = MESSAGE_EXITED,
        .exited = steps_run(init, &request->spawn, request->fds, true),
    };
    if (init->report && !init->guest->local && request->spawn.kind == STEP_COMMAND)
        init->report->has_filled_disk |= view_is_full();
    while (request->fd_count > 0)
        fd_close(&request->fds[--request->fd_count]);
    message_send(init->socket_fd, &answer);
}

static void wipe(const struct strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        explicit_bzero(list->items[i], strlen(list->items[i]));
}

void steps_wipe(const struct step_spec *step)
{
    wipe(&step->argv);
    wipe(&step->environment);
    wipe(&step->texts);
}

/* Returns whether more may follow. Init's memory outlasts it, so no input or secret stays there. */
static bool serve_one(const struct init *init)
{
    AUTO_MESSAGE struct message request = { 0 };
    if (message_receive(init->socket_fd, &request) <= 0 || request.type == MESSAGE_CLOSE)
        return false;
    if (request.type == MESSAGE_DENY && !steps_obey_deny(init->guest, &request.deny))
        _exit(EXIT_FAILED);
    if (request.type == MESSAGE_SPAWN)
        answer_spawn(init, &request);
    steps_wipe(&request.spawn);
    return !request.spawn.is_last;
}

void steps_serve(const struct init *init)
{
    while (serve_one(init))
        continue;
    _exit(EXIT_OK);
}
