#include "worker/sandbox/dispatcher.h"

#include <signal.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/log.h"
#include "worker/sandbox/packet.h"
#include "worker/sandbox/protocol.h"

/* NULL unless GRANTS_FD leads to a reader. */
static struct grants *reloaded_grants;

/* Signals are blocked and not ignored, so that a step only has to clear the mask. A supervisor that
 * signals every process must not cut short the worker's drain. */
void dispatcher_reset_process(const char *name)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    /* By system call: posix_spawn() leaves two signals ignored that signal() will not touch. */
    static const uint64_t default_action[4];
    for (int number = 1; number < NSIG; number++)
        syscall(SYS_rt_sigaction, number, default_action, NULL, sizeof(uint64_t));
    signal(SIGCHLD, SIG_IGN);
    umask(022);
    prctl(PR_SET_NAME, name);
    log_use_timestamps();
}

void dispatcher_await_children(void)
{
    while (wait(NULL) >= 0 || errno == EINTR)
        continue;
}

static bool is_socket(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode);
}

bool dispatcher_has_worker(void)
{
    return is_socket(CONTROL_FD);
}

void dispatcher_follow_reloads(struct grants *grants)
{
    if (is_socket(GRANTS_FD) && fcntl(GRANTS_FD, F_SETFL, O_NONBLOCK) == 0 &&
        fcntl(GRANTS_FD, F_SETFD, FD_CLOEXEC) == 0)
        reloaded_grants = grants;
}

/* The reader has sent its offer before the worker heard of it. Without an offer, nothing happens.
 */
static void settle_grants(bool adopts)
{
    char byte;
    AUTO_CLOSE int fd = -1;
    AUTO_BUFFER struct buffer pack = { 0 };
    if (!reloaded_grants || packet_receive(GRANTS_FD, &byte, 1, &fd, &(size_t){ 1 }) <= 0 ||
        !adopts)
        return;
    if (fd_read_from_start(fd, GRANTS_BYTES_MAX, &pack) < 0) {
        log_error("cannot take the grants of the new config, so the old ones stay: %m");
        return;
    }
    grants_done(reloaded_grants);
    grants_unpack(buffer_slice(&pack), reloaded_grants);
}

int dispatcher_hold_trees(const char *trees_path, struct error *err)
{
    AUTO_CLOSE int fd = folder_open(AT_FDCWD, trees_path);
    if (fd < 0 || flock(fd, LOCK_SH) < 0 || chdir("/") < 0)
        return error_errno(err, ERR_SYSTEM, "use %s", trees_path);
    return fd_take(&fd);
}

bool dispatcher_fork(const char *what)
{
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid < 0)
        log_error("cannot start %s: %m", what);
    if (pid == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent))
        _exit(EXIT_FAILED);
    return pid == 0;
}

void dispatcher_start_slot(slot_server *serve, const void *context, int socket_fd)
{
    if (!dispatcher_fork("a slot's process"))
        return;
    close(CONTROL_FD);
    if (reloaded_grants)
        close(GRANTS_FD);
    signal(SIGCHLD, SIG_DFL);
    serve(context, socket_fd);
    _exit(EXIT_FAILED);
}

void dispatcher_serve(slot_server *serve, const void *context)
{
    for (;;) {
        AUTO_MESSAGE struct message message = { 0 };
        if (message_receive(CONTROL_FD, &message) <= 0)
            break;
        if (message.type == MESSAGE_CONNECT)
            dispatcher_start_slot(serve, context, message.fds[0]);
        else if (message.type == MESSAGE_GRANTS)
            settle_grants(message.adopts_grants);
        else
            break;
    }
    dispatcher_await_children();
}
