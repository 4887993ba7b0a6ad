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
#include "worker/sandbox/protocol.h"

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

bool dispatcher_has_worker(void)
{
    struct stat control;
    return fstat(CONTROL_FD, &control) == 0 && S_ISSOCK(control.st_mode);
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
    signal(SIGCHLD, SIG_DFL);
    serve(context, socket_fd);
    _exit(EXIT_FAILED);
}

void dispatcher_serve(slot_server *serve, const void *context)
{
    for (;;) {
        AUTO_MESSAGE struct message message = { 0 };
        if (message_receive(CONTROL_FD, &message) <= 0 || message.type != MESSAGE_CONNECT)
            break;
        dispatcher_start_slot(serve, context, message.fds[0]);
    }
    dispatcher_await_children();
}
