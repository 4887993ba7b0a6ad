#include "worker/sandbox/guest/supervisor.h"

#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shared/base/clock.h"
#include "shared/base/file.h"
#include "worker/sandbox/guest/descendants.h"
#include "worker/sandbox/guest/freeze.h"
#include "worker/sandbox/guest/processes.h"
#include "worker/sandbox/guest/terminal.h"

#define OUTPUT_COUNT 2
#define TURN_PAUSE_MS 2

struct supervisor {
    const struct init *init;
    const struct message *spawn;
    int64_t deadline_ms;
    int streams[STREAM_COUNT]; /* As the step gets them. */
    struct terminal terminal;
    struct stream_copy outputs[OUTPUT_COUNT]; /* Of a command without a terminal. */
    int signal;                               /* The last that the step was sent, or 0. */
    bool has_lost_worker;
    struct step_exit exit;
};

static int open_streams(struct supervisor *supervisor)
{
    const struct message *spawn = supervisor->spawn;
    memcpy(supervisor->streams, spawn->fds, sizeof supervisor->streams);
    if (spawn->spawn.terminal.rows > 0) {
        int status = terminal_open(&supervisor->terminal, spawn->fds, &spawn->spawn.terminal);
        for (size_t i = 0; i < STREAM_COUNT; i++)
            supervisor->streams[i] = supervisor->terminal.slave_fd;
        return status;
    }
    for (size_t i = 0; i < OUTPUT_COUNT && spawn->spawn.kind == STEP_COMMAND; i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0 || fcntl(ends[0], F_SETFL, O_NONBLOCK) < 0 ||
            fcntl(spawn->fds[STDOUT_FILENO + i], F_SETFL, O_NONBLOCK) < 0)
            return -1;
        supervisor->outputs[i].from_fd = ends[0];
        supervisor->outputs[i].to_fd = spawn->fds[STDOUT_FILENO + i];
        supervisor->streams[STDOUT_FILENO + i] = ends[1];
    }
    return 0;
}

static void signal_step(struct supervisor *supervisor, int number)
{
    DONE(processes_done) struct processes list = { 0 };
    supervisor->signal = number;
    if (number == SIGKILL || processes_list(supervisor->init->proc_fd, &list) < 0)
        descendants_signal(number); /* The rest are killed once the step has ended. */
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i].descends_from_caller)
            kill(list.items[i].pid, number);
}

static void take_message(struct supervisor *supervisor)
{
    AUTO_MESSAGE struct message message = { 0 };
    bool has_come = message_receive(supervisor->init->socket_fd, &message) > 0;
    if (has_come && message.type == MESSAGE_RESIZE) {
        terminal_resize(&supervisor->terminal, &message.resize);
        return;
    }
    supervisor->has_lost_worker = !has_come || message.type != MESSAGE_SIGNAL;
    signal_step(supervisor, supervisor->has_lost_worker ? SIGKILL : (int)message.signal);
}

/* Kills the step if its time is over. Gives how long to wait, up to `longest_ms`. */
static int keep_time(struct supervisor *supervisor, int longest_ms)
{
    int64_t left_ms = supervisor->deadline_ms - clock_monotonic_ms();
    if (left_ms > 0)
        return left_ms < longest_ms ? (int)left_ms : longest_ms;
    if (!supervisor->exit.timed_out)
        signal_step(supervisor, SIGKILL);
    supervisor->exit.timed_out = true;
    return longest_ms;
}

static void await_step(struct supervisor *supervisor, pid_t step)
{
    const struct init *init = supervisor->init;
    for (;;) {
        struct pollfd events[2 + OUTPUT_COUNT + TERMINAL_EVENT_COUNT] = {
            { init->children_fd, POLLIN, 0 },
            { supervisor->has_lost_worker ? -1 : init->socket_fd, POLLIN, 0 },
            stream_copy_watch(&supervisor->outputs[0]),
            stream_copy_watch(&supervisor->outputs[1]),
        };
        struct pollfd *of_terminal = events + 2 + OUTPUT_COUNT;
        int wait_ms = keep_time(supervisor, terminal_watch(&supervisor->terminal, of_terminal));
        if (poll(events, ARRAY_LENGTH(events), wait_ms) < 0)
            continue;
        if (events[1].revents)
            take_message(supervisor);
        if (events[0].revents && steps_reap(init, step, &supervisor->exit))
            break;
        for (size_t i = 0; i < OUTPUT_COUNT; i++)
            if (events[2 + i].revents)
                stream_copy_move(&supervisor->outputs[i]);
        terminal_relay(&supervisor->terminal, of_terminal);
    }
    supervisor->exit.timed_out &= supervisor->exit.signal == SIGKILL;
    if (supervisor->signal != 0)
        descendants_end();
}

/* The lock on `turn_fd` lets one step start at a time. Returns false if the step is over first. */
static bool await_turn(struct supervisor *supervisor, int turn_fd)
{
    while (flock(turn_fd, LOCK_EX | LOCK_NB) < 0) {
        struct pollfd event = { supervisor->init->socket_fd, POLLIN, 0 };
        if (poll(&event, 1, keep_time(supervisor, TURN_PAUSE_MS)) > 0)
            take_message(supervisor);
        supervisor->exit.signal = supervisor->signal;
        if (supervisor->signal != 0)
            return false;
    }
    return true;
}

static pid_t start(struct supervisor *supervisor)
{
    struct error err;
    pid_t pid = step_start(supervisor->init, &supervisor->spawn->spawn, supervisor->streams, &err);
    if (pid < 0)
        supervisor->exit.error = err;
    for (size_t i = 0; i < OUTPUT_COUNT; i++)
        if (supervisor->outputs[i].from_fd >= 0)
            fd_close(&supervisor->streams[STDOUT_FILENO + i]);
    return pid;
}

/* A freeze that does not hold fails the step, as the helper itself would. */
static void run_frozen(struct supervisor *supervisor)
{
    DONE(freeze_thaw) struct freeze freeze = { .proc_fd = supervisor->init->proc_fd };
    struct error err;
    if (freeze_begin(&freeze, &err) == 0) {
        pid_t pid = start(supervisor);
        if (pid > 0)
            await_step(supervisor, pid);
        if (supervisor->exit.code != 0 || freeze_confirm(&freeze, &err) == 0)
            return;
    }
    fd_write_all(supervisor->streams[STDERR_FILENO], slice_of(err.message));
    supervisor->exit.code = EXIT_FAILED;
}

/* A helper runs alone. So it sees no file that is half written, and no process can kill it, or swap
 * a path for a link after the helper has checked it. */
static void run(struct supervisor *supervisor)
{
    AUTO_CLOSE int turn_fd = folder_open(supervisor->init->proc_fd, ".");
    if (turn_fd < 0 || descendants_adopt() < 0 || open_streams(supervisor) < 0) {
        error_record(&supervisor->exit.error, ERR_ISOLATION_UNAVAILABLE, errno,
                     "prepare a step in the kept sandbox");
        return;
    }
    if (!await_turn(supervisor, turn_fd))
        return;
    if (supervisor->spawn->spawn.kind != STEP_COMMAND) {
        run_frozen(supervisor);
        return;
    }
    pid_t pid = start(supervisor);
    fd_close(&turn_fd);
    if (pid > 0)
        await_step(supervisor, pid);
}

/* A SIGNAL or a RESIZE may have been meant for the step before. */
static bool await_spawn(int socket_fd, struct message *spawn)
{
    while (message_receive(socket_fd, spawn) > 0)
        if (spawn->type != MESSAGE_SIGNAL && spawn->type != MESSAGE_RESIZE)
            return spawn->type == MESSAGE_SPAWN;
    return false;
}

/* Gives the descriptors into which what is left of the step may still print, or -1. */
static struct step_usage serve(const struct init *init, int ret_output_fds[OUTPUT_COUNT])
{
    AUTO_MESSAGE struct message spawn = { 0 };
    if (!await_spawn(init->socket_fd, &spawn))
        return (struct step_usage){ .is_last = true };
    struct supervisor supervisor = {
        init,
        &spawn,
        .deadline_ms = clock_monotonic_ms() + spawn.spawn.timeout_ms,
        .terminal = TERMINAL_NONE,
        .outputs = { { .from_fd = -1 }, { .from_fd = -1 } },
        .exit.code = -1,
    };
    run(&supervisor);
    for (size_t i = 0; i < OUTPUT_COUNT; i++)
        stream_copy_flush(&supervisor.outputs[i]);
    stream_copy_flush(&supervisor.terminal.shown);
    bool has_terminal = supervisor.terminal.master_fd >= 0;
    ret_output_fds[0] =
        has_terminal ? supervisor.terminal.master_fd : supervisor.outputs[0].from_fd;
    ret_output_fds[1] = supervisor.outputs[1].from_fd;
    message_send(init->socket_fd, &(struct message){ MESSAGE_EXITED, .exited = supervisor.exit });

    struct rusage usage = { 0 };
    getrusage(RUSAGE_CHILDREN, &usage);
    steps_wipe(&spawn.spawn);
    bool is_last = spawn.spawn.is_last || supervisor.has_lost_worker;
    explicit_bzero(&supervisor, sizeof supervisor);
    return (struct step_usage){ descendants_cpu_us(&usage), usage.ru_maxrss * (int64_t)KIB,
                                is_last };
}

static bool has_children(void)
{
    pid_t pid;
    while ((pid = waitpid(-1, NULL, WNOHANG | __WALL)) > 0)
        continue;
    return pid == 0;
}

/* It needs a child to stay, so the limit on a run's processes also bounds the supervisors. */
static _Noreturn void drop_later_output(int children_fd, const int output_fds[OUTPUT_COUNT])
{
    const int kept[STREAM_COUNT] = { children_fd, output_fds[0], output_fds[1] };
    struct pollfd events[STREAM_COUNT];
    for (int fd = 0; fd < STREAM_COUNT; fd++) {
        close(fd);
        events[fd] = (struct pollfd){ dup2(kept[fd], fd), POLLIN, 0 };
    }
    close_range(STREAM_COUNT, ~0U, 0);
    while ((events[1].fd >= 0 || events[2].fd >= 0) && has_children()) {
        poll(events, STREAM_COUNT, -1);
        for (size_t i = 0; i < STREAM_COUNT; i++) {
            char dropped[16 * KIB];
            ssize_t size = events[i].revents ? read(events[i].fd, dropped, sizeof dropped) : 1;
            if (size == 0 || (size < 0 && errno != EAGAIN))
                events[i].fd = -1;
        }
    }
    _exit(EXIT_OK);
}

int supervisor_start(const struct init *init, int unwanted_fd)
{
    int ends[2];
    has_children(); /* This reaps the supervisors of earlier steps. */
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    void (*around_start)(bool is_before) = init->guest->around_start;
    if (around_start) /* The step inherits from the supervisor. */
        around_start(true);
    pid_t pid = fork();
    if (around_start && pid != 0)
        around_start(false);
    if (pid != 0)
        return pid < 0 ? -1 : fd_take(&ours);

    fd_close(&unwanted_fd);
    int output_fds[OUTPUT_COUNT] = { -1, -1 };
    const struct step_usage usage = serve(init, output_fds);
    fd_write_all(theirs, (struct slice){ (const char *)&usage, sizeof usage });
    drop_later_output(init->children_fd, output_fds);
}

int supervisor_await(int report_fd, struct step_usage *ret_usage)
{
    return read(report_fd, ret_usage, sizeof *ret_usage) == sizeof *ret_usage ? 0 : -1;
}
