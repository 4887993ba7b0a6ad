#include "worker/sandbox/isolation/child.h"

#include <errno.h>
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shared/base/memory.h"

#define MARGIN_BYTES (4 * KIB)
#define WIPED_BYTES MIB
/* Every child uses about so much. To clear those pages costs less than to fault them in again. */
#define CLEARED_BYTES (28 * KIB)

/* The child goes on beneath this frame, where the stack grows as it needs and has its guard.
 * Meanwhile the caller makes one bare system call, which touches nothing of theirs. CLONE_VFORK
 * would do that too, but each waiting caller would count towards the host's load average. */
int child_run_sharing_memory(int flags, int (*work)(void *context), void *context,
                             struct rusage *ret_usage)
{
    char *top = (char *)__builtin_frame_address(0) - MARGIN_BYTES;
    top -= (uintptr_t)top % (uintptr_t)getpagesize();
    int status;
    pid_t pid = clone(work, top, flags | CLONE_VM | SIGCHLD, context);
    if (pid < 0)
        return -1;
    if (syscall(SYS_wait4, pid, &status, 0, ret_usage) != pid)
        abort(); /* No handler can interrupt it, and two must never use this memory at once. */
    explicit_bzero(top - CLEARED_BYTES, CLEARED_BYTES);
    /* This skips what is not mapped. */
    madvise(top - WIPED_BYTES, WIPED_BYTES - CLEARED_BYTES, MADV_DONTNEED);
    return status;
}

int child_run_sharing_fds(int (*work)(const void *context), const void *context)
{
    pid_t pid = (pid_t)syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0);
    if (pid == 0)
        _exit(work(context) < 0 ? errno : 0);

    int status;
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        return -1;
    errno = WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
    return errno == 0 ? 0 : -1;
}

pid_t child_fork_into(int cgroup_fd, int flags)
{
    struct clone_args arguments = {
        .flags = CLONE_INTO_CGROUP | (unsigned)flags,
        .exit_signal = SIGCHLD,
        .cgroup = (unsigned)cgroup_fd,
    };
    return (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
}
