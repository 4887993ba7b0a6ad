/* Process 1 of a run. It keeps its privilege, stays outside the run's cgroup, and is the only clock
 * that a timeout depends on. When it ends, the kernel kills whatever is left. On the local
 * backend it is an ordinary process, and does that itself. */
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shared/base/clock.h"
#include "shared/base/file.h"
#include "worker/guest/family.h"
#include "worker/guest/guest.h"

#define HOST_NAME "runfleet"
#define UNPACK_TIMEOUT_MS (60 * MS_PER_SECOND)

struct init {
    const struct guest *guest;
    int socket_fd;
    int children_fd;
};

/* Reaps whatever has ended, orphans included. Returns whether the step itself has. */
static bool reap(const struct init *init, pid_t step, struct step_exit *exit)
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

static void take_message(const struct init *init)
{
    AUTO_MESSAGE struct message message = { 0 };
    if (message_receive(init->socket_fd, &message) <= 0 || message.type != MESSAGE_SIGNAL) {
        family_end();
        _exit(EXIT_FAILED);
    }
    family_signal((int)message.signal);
}

static void await_step(const struct init *init, pid_t step, int64_t timeout_ms, bool listens,
                       struct step_exit *exit)
{
    int64_t deadline_ms = clock_monotonic_ms() + timeout_ms;
    struct pollfd events[] = { { init->children_fd, POLLIN, 0 }, { init->socket_fd, POLLIN, 0 } };
    for (;;) {
        int64_t left_ms = deadline_ms - clock_monotonic_ms();
        if (left_ms <= 0 && !exit->timed_out) {
            exit->timed_out = true;
            family_signal(SIGKILL);
        }
        if (poll(events, 1U + listens, left_ms > 0 && left_ms < INT_MAX ? (int)left_ms : 1000) <= 0)
            continue;
        if (events[0].revents && reap(init, step, exit))
            break;
        if (listens && events[1].revents)
            take_message(init);
    }
    exit->timed_out &= exit->signal == SIGKILL; /* It may have ended by itself just in time. */
    family_end();
}

static int unpack_files(const struct init *init, int files_fd, struct error *err)
{
    const struct local_folders *local = init->guest->local;
    const struct step_spec unpack = { .kind = STEP_UNPACK,
                                      .directory = local ? local->workspace : WORKSPACE_PATH };
    AUTO_CLOSE int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    pid_t pid = step_start(init->guest, &unpack, (int[]){ files_fd, nowhere, nowhere }, err);
    if (pid < 0)
        return -1;

    struct step_exit exit = { 0 };
    await_step(init, pid, UNPACK_TIMEOUT_MS, false, &exit);
    if (exit.code != 0 && local)
        return error_set(err, ERR_ISOLATION_UNAVAILABLE,
                         "cannot copy the unit's files; see that " LOCAL_PARENT " has room");
    if (exit.code != 0)
        return error_set(err, ERR_ISOLATION_UNAVAILABLE,
                         "this host cannot put the unit's files under an overlay, and a copy of "
                         "them does not fit; raise disk_mb and memory_mb");
    return 0;
}

/* It must outlive its keeper to end the run, which it does when the worker hangs up. */
static int set_up_local(const struct init *init, struct error *err)
{
    if (family_adopt() < 0)
        return error_errno(err, ERR_ISOLATION_UNAVAILABLE, "keep track of the run's processes");
    int files_fd = init->guest->local_files_fd;
    return files_fd < 0 ? 0 : unpack_files(init, files_fd, err);
}

static int set_up_native(const struct init *init, struct error *err)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || setns(init->guest->netns->fd, CLONE_NEWNET) < 0 ||
        sethostname(HOST_NAME, sizeof HOST_NAME - 1) < 0)
        return error_errno(err, ERR_ISOLATION_UNAVAILABLE, "start the run's init");

    AUTO_CLOSE int files_fd = -1;
    if (view_mount(init->guest, &files_fd, err) < 0 ||
        (files_fd >= 0 && unpack_files(init, files_fd, err) < 0))
        return -1;
    return view_attach(init->guest, err);
}

static int set_up(struct init *init, struct error *err)
{
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    init->children_fd = signalfd(-1, &children, SFD_NONBLOCK | SFD_CLOEXEC);
    if (init->children_fd < 0)
        return error_errno(err, ERR_ISOLATION_UNAVAILABLE, "start the run's init");
    return init->guest->local ? set_up_local(init, err) : set_up_native(init, err);
}

static void run_step(const struct init *init, struct message *request)
{
    struct message answer = { .type = MESSAGE_EXITED, .exited.code = -1 };
    struct error err;
    if (init->guest->local)
        local_relocate(init->guest->local, &request->spawn);
    pid_t pid = step_start(init->guest, &request->spawn, request->fds, &err);
    while (request->fd_count > 0)
        fd_close(&request->fds[--request->fd_count]);
    if (pid < 0)
        answer.exited.error = err;
    else
        await_step(init, pid, request->spawn.timeout_ms, true, &answer.exited);
    message_send(init->socket_fd, &answer);
}

void init_main(const struct guest *guest, int socket_fd, struct error *set_up_failure)
{
    struct init init = { .guest = guest, .socket_fd = socket_fd };
    struct error err;
    if (set_up(&init, &err) < 0) {
        *set_up_failure = err;
        _exit(EXIT_FAILED);
    }

    for (;;) {
        AUTO_MESSAGE struct message request = { 0 };
        if (message_receive(socket_fd, &request) <= 0 || request.type == MESSAGE_CLOSE)
            _exit(EXIT_OK);
        if (request.type == MESSAGE_SPAWN)
            run_step(&init, &request);
        if (request.spawn.is_last)
            _exit(EXIT_OK);
    }
}
