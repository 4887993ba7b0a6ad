/* One slot: what its runs share is made once, and each OPEN gets an init in new namespaces. */
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "worker/guest/guest.h"
#include "worker/launcher/launcher.h"

#define unavailable(err, ...) error_errno(err, ERR_ISOLATION_UNAVAILABLE, __VA_ARGS__)

struct keeper {
    const struct launcher *launcher;
    int socket_fd;
    struct identity identity;
    struct root root;
    struct slot_cgroup cgroup;
    struct error *set_up_failure; /* Memory that init shares. */
};

/* What is lost here is lost to every run. The keeper and init keep the capabilities they have. */
static int restrict_descendants(const struct launcher *launcher, struct error *err)
{
    for (int capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; capability++)
        if (prctl(PR_CAPBSET_DROP, capability) < 0)
            return unavailable(err, "drop the bounding set of capabilities");
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
        setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }) < 0 ||
        filter_load(&launcher->filters.slot) < 0)
        return unavailable(err, "load the seccomp filter");
    return 0;
}

static int prepare(struct keeper *keeper, struct error *err)
{
    const struct launcher *launcher = keeper->launcher;
    *err = launcher->refusal;
    if (err->code != ERR_NONE)
        return -1;

    keeper->set_up_failure =
        mmap(NULL, sizeof(struct error), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (keeper->set_up_failure == MAP_FAILED)
        return unavailable(err, "map shared memory");
    slot_cgroup_init(&keeper->cgroup, &launcher->cgroups);
    if (identity_take(launcher->first_uid, &keeper->identity, err) < 0 ||
        root_enter_network(err) < 0 ||
        root_build(launcher->trees_path, &launcher->extra_paths, &keeper->identity, &keeper->root,
                   err) < 0)
        return -1;
    return restrict_descendants(launcher, err);
}

static int64_t microseconds(struct timeval time)
{
    return time.tv_sec * INT64_C(1000000) + time.tv_usec;
}

static void run_init(struct keeper *keeper, const struct guest *guest, struct sandbox_end *end)
{
    keeper->set_up_failure->code = ERR_NONE;
    pid_t pid =
        (pid_t)syscall(SYS_clone, CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS | SIGCHLD, 0, 0, 0, 0);
    if (pid == 0)
        init_main(guest, keeper->socket_fd, keeper->set_up_failure);
    if (pid < 0) {
        error_record(&end->error, ERR_ISOLATION_UNAVAILABLE, errno, "make the run's namespaces");
        return;
    }

    int status = 0;
    struct rusage usage = { 0 };
    while (wait4(pid, &status, 0, &usage) < 0 && errno == EINTR)
        continue;
    end->cpu_us = microseconds(usage.ru_utime) + microseconds(usage.ru_stime);
    end->peak_memory_bytes = usage.ru_maxrss * (int64_t)KIB;
    if (keeper->set_up_failure->code != ERR_NONE)
        end->error = *keeper->set_up_failure;
    else if (status != 0)
        error_record(&end->error, ERR_SYSTEM, 0,
                     "the sandbox's init was killed, and the run with it");
}

static void run_sandbox(struct keeper *keeper, const struct sandbox_spec *spec,
                        struct sandbox_end *end)
{
    const struct launcher *launcher = keeper->launcher;
    const struct attachment_sources sources = {
        launcher->trees_path,
        launcher->grants,
        &keeper->identity,
        &keeper->root,
    };
    struct attachments attachments;
    const struct guest guest = {
        .spec = spec,
        .identity = &keeper->identity,
        .root = &keeper->root,
        .attachments = &attachments,
        .cgroup = &keeper->cgroup,
        .filter = &launcher->filters.step,
    };
    struct error err;
    if (attachments_open(&sources, spec, &attachments, &err) < 0 ||
        slot_cgroup_begin(&keeper->cgroup, spec, &err) < 0)
        end->error = err;
    else
        run_init(keeper, &guest, end);
    slot_cgroup_end(&keeper->cgroup, end);
    attachments_close(&attachments, &keeper->root);
}

void keeper_main(const struct launcher *launcher, int socket_fd)
{
    struct keeper keeper = { .launcher = launcher, .socket_fd = socket_fd };
    struct error refusal;
    bool prepared = prepare(&keeper, &refusal) == 0;

    for (;;) {
        AUTO_MESSAGE struct message request = { 0 };
        if (message_receive(socket_fd, &request) <= 0)
            _exit(EXIT_OK);
        if (request.type != MESSAGE_OPEN)
            continue;

        struct message answer = { .type = MESSAGE_CLOSED };
        if (prepared)
            run_sandbox(&keeper, &request.open, &answer.closed);
        else
            answer.closed.error = refusal;
        message_send(socket_fd, &answer);
    }
}
