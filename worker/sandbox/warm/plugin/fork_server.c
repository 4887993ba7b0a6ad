/* From a warm parent to a confined child of a run's init. */
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "worker/sandbox/guest/guest.h"
#include "worker/sandbox/warm/fork_protocol.h"
#include "worker/sandbox/warm/plugin/plugin.h"

static const int namespace_kinds[CONFINEMENT_FD_FIRST_CGROUP] = {
    [CONFINEMENT_FD_MOUNTS] = CLONE_NEWNS,
    [CONFINEMENT_FD_IPC] = CLONE_NEWIPC,
    [CONFINEMENT_FD_UTS] = CLONE_NEWUTS,
    [CONFINEMENT_FD_NETWORK] = CLONE_NEWNET,
};

/* Returns as fork() does, with the id that the run's namespace knows. The process in between ends
 * at once, so the child falls to init, which then follows it like any other step. */
static pid_t fork_orphan(void)
{
    volatile pid_t orphan = -1;
    pid_t between = vfork(); /* NOLINT(*insecureAPI.vfork): one copy of the memory is enough. */
    if (between == 0) {
        pid_t pid = fork(); /* NOLINT(*unix.Vfork) */
        if (pid == 0)
            return 0;
        orphan = pid;
        _exit(EXIT_OK);
    }
    return between > 0 && waitpid(between, NULL, 0) == between ? orphan : -1;
}

void fork_server_serve(void)
{
    for (;;) {
        char sign;
        DONE(descriptors_close) struct descriptors passed = { 0 };
        if (warm_receive(WARM_SOCKET_FD, &sign, 1, &passed) < 0 || passed.count != FORK_FD_COUNT)
            _exit(EXIT_OK);
        int private_fd = passed.items[FORK_FD_PRIVATE];
        pid_t pid =
            setns(passed.items[FORK_FD_PID_NAMESPACE], CLONE_NEWPID) < 0 ? -1 : fork_orphan();
        if (pid > 0)
            warm_send(private_fd, &pid, sizeof pid, NULL);
        if (pid != 0)
            continue;
        if (dup2(private_fd, WARM_SOCKET_FD) < 0)
            _exit(EXIT_FAILED);
        return;
    }
}

static int confine(struct confinement *confinement, const struct descriptors *passed,
                   const struct step_spec *step, const int streams[STREAM_COUNT])
{
    const struct cgroups cgroups = { .hierarchies = passed->count - CONFINEMENT_FD_FIRST_CGROUP };
    struct slot_cgroup cgroup = { .cgroups = &cgroups };
    for (size_t i = 0; i < cgroups.hierarchies; i++)
        cgroup.join_fds[i] = passed->items[CONFINEMENT_FD_FIRST_CGROUP + i];
    const struct guest guest = {
        .spec = &(struct sandbox_spec){ .memory_bytes = confinement->memory_bytes,
                                        .processes = confinement->processes,
                                        .has_network = confinement->has_network },
        .identity = &(struct identity){ .uid = (uid_t)confinement->uid,
                                        .gid = (gid_t)confinement->gid,
                                        .is_own = confinement->has_own_uid },
        .cgroup = &cgroup,
        .filter =
            &(struct buffer){ .data = confinement->filter, .size = confinement->filter_bytes },
        .other_processes = confinement->other_processes,
    };
    struct error err;
    return step_confine(&guest, step, streams, WARM_SOCKET_FD + 1, &err);
}

/* Moves the strings to `place`, one after the other, and gives the end of the last. */
static char *move_strings(const struct strings *list, char *place)
{
    for (size_t i = 0; i < list->count; i++) {
        AUTO_FREE char *old = list->items[i];
        list->items[i] = place;
        place = stpcpy(place, old) + 1;
    }
    return place;
}

int fork_server_confine(struct step_spec *ret_step)
{
    struct confinement confinement;
    struct descriptors passed = { 0 }; /* Confining closes them. */
    if (warm_receive(WARM_SOCKET_FD, &confinement, sizeof confinement, &passed) < 0 ||
        passed.count < CONFINEMENT_FD_FIRST_CGROUP)
        return -1;
    for (size_t i = 0; i < ARRAY_LENGTH(namespace_kinds); i++)
        if (setns(passed.items[i], namespace_kinds[i]) < 0)
            return -1;
    static struct message spawn;
    const struct step_spec *step = &spawn.spawn;
    if (message_receive(WARM_SOCKET_FD, &spawn) <= 0 || spawn.type != MESSAGE_SPAWN ||
        confine(&confinement, &passed, step, spawn.fds) < 0)
        return -1;
    char *block = memory_zeroed(strings_bytes(&step->argv) + strings_bytes(&step->environment), 1);
    move_strings(&step->environment, move_strings(&step->argv, block));
    *ret_step = *step;
    return prctl(PR_SET_DUMPABLE, 1); /* As after an exec; else /proc/self would be root's. */
}
