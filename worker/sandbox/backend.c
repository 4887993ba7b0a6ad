#include "worker/sandbox/backend.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "worker/sandbox/protocol.h"

/* In a session of its own, Ctrl-C does not reach it and no run can reach the terminal. */
static int spawn(char **argv, int control_fd, pid_t *ret_pid)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, control_fd, CONTROL_FD);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&files, CONTROL_FD + 1);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

    int cause =
        posix_spawn(ret_pid, "/proc/self/exe", &files, &attributes, argv, (char *[]){ NULL });
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    errno = cause;
    return cause == 0 ? 0 : -1;
}

int backend_start(const struct strings *arguments, struct backend *backend, struct error *err)
{
    AUTO_STRINGS struct strings argv = { 0 };
    strings_add(&argv, program_invocation_short_name);
    strings_add(&argv, "launcher");
    strings_add_all(&argv, arguments);

    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, ERR_SYSTEM, "make a socket pair");
    AUTO_CLOSE int ours = pair[0];
    int status = spawn(argv.items, pair[1], &backend->pid);
    fd_close(&pair[1]);
    if (status < 0)
        return error_errno(err, ERR_SYSTEM, "start the launcher");
    backend->control_fd = fd_take(&ours);

    AUTO_MESSAGE struct message message = { 0 };
    if (message_receive(backend->control_fd, &message) <= 0 || message.type != MESSAGE_READY)
        return error_set(err, ERR_SYSTEM, "the launcher ended before it was ready");
    *err = message.ready;
    return err->code == ERR_NONE ? 0 : -1;
}

void backend_done(struct backend *backend)
{
    if (backend->pid <= 0)
        return;
    fd_close(&backend->control_fd);
    while (waitpid(backend->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    backend->pid = 0;
}
