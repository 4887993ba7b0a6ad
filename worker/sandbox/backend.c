#include "worker/sandbox/backend.h"

#include <sched.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "worker/sandbox/address.h"

#define SIDECAR_PATIENCE_SECONDS 30
#define SLOTS_PER_CORE 4

/* In a session of its own, the child gets no Ctrl-C, and no run can reach the terminal. */
int backend_spawn(const struct child *child, pid_t *ret_pid)
{
    int count = (int)child->fd_count;
    int spare_fd = CONTROL_FD + count;
    for (int i = 0; i < count; i++) {
        if (child->fds[i] < 0)
            return -1;
        spare_fd = child->fds[i] < spare_fd ? spare_fd : child->fds[i] + 1;
    }
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&files);
    /* By way of spare numbers, as one descriptor may lie in the place of another. */
    for (int i = 0; i < count; i++)
        posix_spawn_file_actions_adddup2(&files, child->fds[i], spare_fd + i);
    for (int i = 0; i < count; i++)
        posix_spawn_file_actions_adddup2(&files, spare_fd + i, CONTROL_FD + i);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&files, CONTROL_FD + count);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

    int cause =
        posix_spawn(ret_pid, child->path, &files, &attributes, child->argv, child->environment);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    errno = cause;
    return cause == 0 ? 0 : -1;
}

int backend_make_pair(int *ret_one, int *ret_other, struct error *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, ERR_SYSTEM, "make a socket pair");
    *ret_one = pair[0];
    *ret_other = pair[1];
    return 0;
}

static int await_ready(int control_fd, struct backend *backend, struct error *err)
{
    AUTO_MESSAGE struct message message = { 0 };
    int status = message_receive(control_fd, &message);
    if (status < 0 && errno == EPROTONOSUPPORT)
        return error_set(err, ERR_USAGE,
                         "the sidecar is of another release than this worker; run both from the "
                         "same package or image");
    if (status < 0)
        return error_errno(err, ERR_SYSTEM, "hear from the launcher");
    if (status == 0 || message.type != MESSAGE_READY)
        return error_set(err, ERR_SYSTEM, "the launcher ended before it was ready");
    backend->room_bytes = message.room_bytes;
    *err = message.ready;
    return err->code == ERR_NONE ? 0 : -1;
}

int backend_start(const char *command, const struct strings *arguments, struct backend *backend,
                  struct error *err)
{
    AUTO_STRINGS struct strings argv = { 0 };
    strings_add(&argv, program_invocation_short_name);
    strings_add(&argv, command);
    strings_add_all(&argv, arguments);

    AUTO_CLOSE int ours = -1, theirs = -1, readers = -1, from_reader = -1;
    if (backend_make_pair(&ours, &theirs, err) < 0 ||
        backend_make_pair(&readers, &from_reader, err) < 0)
        return -1;
    const struct child child = { "/proc/self/exe", argv.items, (char *[]){ NULL },
                                 (int[]){ theirs, from_reader }, 2 };
    if (backend_spawn(&child, &backend->pid) < 0)
        return error_errno(err, ERR_SYSTEM, "start the launcher");
    fd_close(&theirs);
    backend->control_fd = fd_take(&ours);
    backend->grants_fd = fd_take(&readers);
    return await_ready(backend->control_fd, backend, err);
}

int backend_connect(const char *path, const struct hello *hello, struct backend *backend,
                    struct error *err)
{
    backend->is_sidecar = true;
    backend->control_fd = -1;
    struct sockaddr_un address;
    if (address_of_socket(path, &address, err) < 0)
        return -1;

    uid_t peer;
    const struct timeval patience = { .tv_sec = SIDECAR_PATIENCE_SECONDS };
    AUTO_CLOSE int fd = address_connect(&address);
    if (fd < 0 || address_peer(fd, &peer) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) < 0)
        return error_errno(
            err, ERR_UNREACHABLE,
            "reach --launcher-socket %s, where `runfleet-worker sidecar` must listen", path);
    if (peer != 0 && peer != geteuid())
        return error_set(err, ERR_USAGE,
                         "user %u listens on %s, and would get the secrets of runs; start the "
                         "sidecar as root or as the worker's user",
                         peer, path);

    if (await_ready(fd, backend, err) < 0)
        return -1;
    if (message_send(fd, &(struct message){ .type = MESSAGE_HELLO, .hello = *hello }) < 0)
        return error_errno(err, ERR_UNREACHABLE, "greet the sidecar on %s", path);
    if (await_ready(fd, backend, err) < 0)
        return -1;
    backend->control_fd = fd_take(&fd);
    return 0;
}

void backend_seal(struct backend *backend)
{
    if (backend->pid > 0)
        fd_close(&backend->grants_fd);
}

enum strictness backend_strictness(const struct settings *settings)
{
    /* The setting's choices are in the order of the enum. */
    return (enum strictness)text_choice(settings_text(settings, SETTING_STRICTNESS),
                                        setting_table[SETTING_STRICTNESS].choices);
}

char *backend_python(const struct settings *settings)
{
    const char *given = settings_text(settings, SETTING_PYTHON);
    AUTO_FREE char *folder = path_parent(given);
    AUTO_FREE char *real = realpath(folder, NULL);
    return path_join(real ? real : folder, path_last(given));
}

size_t backend_count_of(const struct settings *settings, enum setting_id id)
{
    cpu_set_t cores;
    if (settings_text(settings, id))
        return (size_t)settings_integer(settings, id);
    int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    return SLOTS_PER_CORE * (size_t)count;
}

void backend_done(struct backend *backend)
{
    if (backend->is_sidecar)
        fd_close(&backend->control_fd);
    if (backend->pid <= 0)
        return;
    backend_seal(backend);
    fd_close(&backend->control_fd);
    while (waitpid(backend->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    backend->pid = 0;
}
