/* From init's child to a process that has nothing but its streams. Every step passes through here.
 */
#include <linux/capability.h>
#include <linux/magic.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "worker/sandbox/guest/guest.h"
#include "worker/sandbox/guest/helper.h"
#include "worker/sandbox/isolation/child.h"
#include "worker/sandbox/isolation/filter.h"
#include "worker/sandbox/isolation/oom_score.h"
#include "worker/sandbox/isolation/rlimit.h"

#define EXIT_NOT_STARTED 127

static int take_limits(const struct guest *guest, bool is_command)
{
    if (!guest->cgroup)
        return 0;
    size_t hierarchies = guest->cgroup->cgroups->hierarchies;
    for (size_t i = 0; i < hierarchies && !guest->is_in_cgroup; i++)
        if (write(guest->cgroup->join_fds[i], "0", 1) < 0)
            return -1;
    if (hierarchies > 0 && is_command && unshare(CLONE_NEWCGROUP) < 0)
        return -1;

    /* In a user namespace the keeper and init count as the same user's. slirp4netns always does. */
    int64_t processes = guest->spec->processes + guest->spec->has_network + guest->other_processes +
                        (guest->identity->is_own ? 0 : 2);
    int64_t memory = guest->spec->memory_bytes;
    if (hierarchies == 0 && is_command &&
        (rlimit_lower(RLIMIT_DATA, memory, memory) < 0 ||
         rlimit_lower(RLIMIT_NPROC, processes, processes) < 0))
        return -1;
    return rlimit_lower(RLIMIT_NOFILE, OPEN_FILES_SOFT, OPEN_FILES_HARD);
}

/* A run must own its pipes and its terminal to open them again, as `>/dev/stdout` does. Nothing
 * else that the worker passes may change hands. */
static int take_streams(const struct identity *identity, const struct step_spec *step,
                        const int streams[STREAM_COUNT])
{
    bool has_terminal = step->terminal.rows > 0;
    for (int fd = 0; fd < STREAM_COUNT; fd++) {
        struct statfs home; /* A FIFO with a name belongs to the host, and keeps its owner. */
        if (dup2(streams[fd], fd) < 0)
            return -1;
        if (identity && identity->is_own &&
            (has_terminal || (fstatfs(fd, &home) == 0 && home.f_type == PIPEFS_MAGIC)) &&
            fchown(fd, identity->uid, identity->gid) < 0)
            return -1;
    }
    return has_terminal ? ioctl(STDIN_FILENO, TIOCSCTTY, 0) : 0;
}

/* By system call, as the C library's wrappers would involve init, whose memory this may share. */
static int drop_privilege(const struct identity *identity, bool reads_all)
{
    uid_t uid = identity->uid;
    gid_t gid = identity->gid;
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct kept[_LINUX_CAPABILITY_U32S_3] = { 0 };
    if (reads_all && identity->is_own) {
        if (syscall(SYS_capget, &header, kept) < 0 || prctl(PR_SET_KEEPCAPS, 1) < 0)
            return -1;
        unsigned reading = kept[0].permitted & (1U << CAP_DAC_READ_SEARCH | 1U << CAP_DAC_OVERRIDE);
        memset(kept, 0, sizeof kept);
        kept[0].effective = kept[0].permitted = reading;
    }
    if (syscall(SYS_setresgid, gid, gid, gid) < 0 || syscall(SYS_setresuid, uid, uid, uid) < 0 ||
        syscall(SYS_capset, &header, kept) < 0)
        return -1;
    if (syscall(SYS_setresuid, 0, 0, 0) < 0)
        return 0;
    errno = EPERM; /* The drop could be undone. */
    return -1;
}

static int enter_directory(const char *workspace, const struct step_spec *step)
{
    if (step->folders.count > 0 && chdir(workspace) == 0)
        for (size_t i = 0; i < step->folders.count; i++)
            mkdir(step->folders.items[i], 0755);
    if (chdir(step->directory) == 0)
        return 0;
    const char *inner = path_within(step->directory, workspace);
    if (errno != ENOENT || !inner || chdir(workspace) < 0)
        return -1;
    AUTO_CLOSE int fd = folder_open_beneath(AT_FDCWD, inner, true);
    return fd < 0 ? -1 : fchdir(fd);
}

static int write_texts(const struct strings *texts, struct error *err)
{
    for (size_t i = 0; i < texts->count; i += 2) {
        AUTO_CLOSE int fd = helper_create(texts->items[i]);
        if (fd < 0 || fd_write_all(fd, slice_of(texts->items[i + 1])) < 0)
            return error_errno(err, ERR_STAGING_FAILED, "write %s", texts->items[i]);
    }
    return 0;
}

int step_confine(const struct guest *guest, const struct step_spec *step,
                 const int streams[STREAM_COUNT], unsigned first_closed_fd, struct error *err)
{
    sigset_t none;
    sigemptyset(&none);
    if (take_limits(guest, step->kind == STEP_COMMAND) < 0)
        return error_unavailable(err, "apply the run's limits");
    /* Without a session of its own, kill(0) would reach the launcher. */
    if (setsid() < 0 || take_streams(guest->identity, step, streams) < 0 ||
        close_range(first_closed_fd, ~0U, 0) < 0)
        return error_unavailable(err, "give the run its streams");
    if (guest->identity && drop_privilege(guest->identity, guest->reads_all) < 0)
        return error_unavailable(err, "give up privilege");
    if (enter_directory(guest->local ? guest->local->workspace : WORKSPACE_PATH, step) < 0)
        return error_errno(err, ERR_STAGING_FAILED, "enter the working directory %.200s",
                           step->directory);
    if (sigprocmask(SIG_SETMASK, &none, NULL) < 0 ||
        (guest->filter && filter_load(guest->filter) < 0))
        return error_unavailable(err, "load the run's seccomp filter");
    return write_texts(&step->texts, err);
}

/* In a container, the step has inherited it. */
static void take_oom_score(const struct guest *guest)
{
    if (guest->identity)
        oom_score_raise();
}

static _Noreturn void become_command(const struct guest *guest, const struct step_spec *step,
                                     const int streams[STREAM_COUNT], struct error *err)
{
    take_oom_score(guest);
    if (step_confine(guest, step, streams, STREAM_COUNT, err) == 0) {
        environ = step->environment.items; /* For the search of PATH. */
        execvp(step->argv.items[0], step->argv.items);
        bool is_missing = errno == ENOENT;
        error_record(err, errno == ENOMEM ? ERR_OUT_OF_MEMORY : ERR_COMMAND_NOT_FOUND, errno,
                     "run %.200s", step->argv.items[0]);
        if (is_missing && guest->identity)
            error_append(err, ". The sandbox has the host's /usr, and the unit's files as ./NAME; "
                              "a script also needs the interpreter on its #! line, ended by LF");
    }
    _exit(EXIT_NOT_STARTED);
}

static bool is_on_cgroup_v2(const struct guest *guest)
{
    return guest->cgroup && guest->cgroup->cgroups->hierarchies == 1;
}

/* To move a process on cgroup v2 takes a lock that stalls every fork on the host, and on an idle
 * host that lock waits for an RCU grace period, which is many milliseconds. So there a step begins
 * in its cgroup. Gives -1 on v1, and where clone3() is refused, as by the seccomp filter of a
 * container around the worker. `guest` is the caller's own copy. */
static pid_t fork_into_cgroup(struct guest *guest, int flags)
{
    pid_t pid = is_on_cgroup_v2(guest) ? child_fork_into(guest->cgroup->fds[0], flags) : -1;
    guest->is_in_cgroup = pid == 0;
    return pid;
}

/* These two return once the program runs or the child has ended. The child writes its failure into
 * memory that it shares with us, where no program can forge it: that memory is gone from the child
 * before any program runs. */
static pid_t spawn_into_cgroup(struct guest guest, const struct step_spec *step,
                               const int streams[STREAM_COUNT], struct error *err)
{
    struct error *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return -1;
    pid_t pid = fork_into_cgroup(&guest, CLONE_VFORK);
    if (pid == 0)
        become_command(&guest, step, streams, shared);
    *err = *shared;
    munmap(shared, sizeof *shared);
    return pid;
}

static pid_t spawn(const struct guest *guest, const struct step_spec *step,
                   const int streams[STREAM_COUNT], struct error *err)
{
    err->code = ERR_NONE;
    char **own_environment = environ;
    pid_t pid = vfork(); /* NOLINT(*insecureAPI.vfork): init is single-threaded, and waits. */
    if (pid == 0)
        become_command(guest, step, streams, err); /* NOLINT(*unix.Vfork) */
    environ = own_environment;
    return pid;
}

static pid_t start_command(const struct guest *guest, const struct step_spec *step,
                           const int streams[STREAM_COUNT], struct error *err)
{
    pid_t warm = guest->start_warm ? guest->start_warm(guest, step, streams) : -1;
    if (warm > 0)
        return warm;

    pid_t pid = is_on_cgroup_v2(guest) ? spawn_into_cgroup(*guest, step, streams, err) : -1;
    if (pid < 0)
        pid = spawn(guest, step, streams, err);
    if (pid < 0)
        return error_unavailable(err, "start a process");
    if (err->code == ERR_NONE)
        return pid;
    waitpid(pid, NULL, 0);
    return -1;
}

static _Noreturn void become_helper(const struct init *init, const struct guest *guest,
                                    const struct step_spec *step, const int streams[STREAM_COUNT])
{
    struct strings touched = { 0 };
    bool knows_touched = step->kind == STEP_SNAPSHOT && init->changes_fd >= 0 &&
                         folder_list(init->changes_fd, &touched) == 0;
    struct error err;
    take_oom_score(guest);
    if (step_confine(guest, step, streams, STREAM_COUNT, &err) == 0)
        _exit(helper_main(step, knows_touched ? &touched : NULL));
    fd_write_all(STDERR_FILENO, slice_of(err.message));
    _exit(EXIT_NOT_STARTED);
}

pid_t step_start(const struct init *init, const struct step_spec *step,
                 const int streams[STREAM_COUNT], struct error *err)
{
    if (step->kind == STEP_COMMAND)
        return start_command(init->guest, step, streams, err);
    struct guest guest = *init->guest;
    pid_t pid = fork_into_cgroup(&guest, 0);
    if (pid < 0)
        pid = fork();
    if (pid == 0)
        become_helper(init, &guest, step, streams);
    return pid < 0 ? error_unavailable(err, "start a process") : pid;
}
