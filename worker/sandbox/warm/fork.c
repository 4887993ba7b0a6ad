/* Init's side of a warm start. */
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "shared/base/file.h"
#include "worker/sandbox/guest/descendants.h"
#include "worker/sandbox/warm/fork_protocol.h"
#include "worker/sandbox/warm/parent.h"

#define FORK_TIMEOUT_MS 5000
#define START_PATIENCE_MS 500

static const char *const namespace_paths[CONFINEMENT_FD_FIRST_CGROUP] = {
    [CONFINEMENT_FD_MOUNTS] = "/proc/self/ns/mnt",
    [CONFINEMENT_FD_IPC] = "/proc/self/ns/ipc",
    [CONFINEMENT_FD_UTS] = "/proc/self/ns/uts",
    [CONFINEMENT_FD_NETWORK] = "/proc/self/ns/net",
};

/* To wait for a parent that has just been started costs less than to start a second interpreter. */
static void await_ready(const struct warm_parent *parent, struct warm_state *state)
{
    int64_t left_ms = state->used_ms + START_PATIENCE_MS - clock_monotonic_ms();
    char sign;
    if (left_ms > 0 &&
        poll(&(struct pollfd){ parent->socket_fd, POLLIN, 0 }, 1, (int)left_ms) > 0 &&
        warm_receive(parent->socket_fd, &sign, 1, NULL) == 0)
        state->phase = WARM_READY;
}

/* Gives the private socket. All that the parent learns of the run is its PID namespace. */
static int ask_for_child(const struct warm_parent *parent)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;
    AUTO_CLOSE int ours = pair[0];
    DONE(descriptors_close) struct descriptors passed = { .count = FORK_FD_COUNT };
    passed.items[FORK_FD_PRIVATE] = pair[1];
    passed.items[FORK_FD_PID_NAMESPACE] = open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC);
    return warm_send(parent->socket_fd, "", 1, &passed) < 0 ? -1 : fd_take(&ours);
}

static int await_child(int private_fd, pid_t *ret_pid)
{
    if (private_fd < 0 || poll(&(struct pollfd){ private_fd, POLLIN, 0 }, 1, FORK_TIMEOUT_MS) <= 0)
        return -1;
    return warm_receive(private_fd, ret_pid, sizeof *ret_pid, NULL);
}

static int send_confinement(int private_fd, const struct guest *guest)
{
    struct confinement confinement = {
        .memory_bytes = guest->spec->memory_bytes,
        .processes = guest->spec->processes,
        .has_network = guest->spec->has_network,
        .other_processes = guest->other_processes,
        .uid = guest->identity->uid,
        .gid = guest->identity->gid,
        .has_own_uid = guest->identity->is_own,
        .filter_bytes = guest->filter->size,
    };
    if (confinement.filter_bytes > sizeof confinement.filter)
        return -1;
    memcpy(confinement.filter, guest->filter->data, confinement.filter_bytes);

    DONE(descriptors_close) struct descriptors opened = { 0 };
    for (size_t i = 0; i < ARRAY_LENGTH(namespace_paths); i++)
        opened.items[opened.count++] = open(namespace_paths[i], O_RDONLY | O_CLOEXEC);
    struct descriptors passed = opened;
    for (size_t i = 0; i < guest->cgroup->cgroups->hierarchies; i++)
        passed.items[passed.count++] = guest->cgroup->join_fds[i];
    return warm_send(private_fd, &confinement, sizeof confinement, &passed);
}

/* The wait has no timeout: to give up on a child that may have begun is to run the script twice. */
static int hand_over(int private_fd, const struct guest *guest, const struct step_spec *step,
                     const int streams[STREAM_COUNT])
{
    char sign;
    const struct message spawn = { MESSAGE_SPAWN, .spawn = *step,
                                   .fds = { streams[0], streams[1], streams[2] },
                                   .fd_count = STREAM_COUNT };
    return send_confinement(private_fd, guest) < 0 || message_send(private_fd, &spawn) < 0
               ? -1
               : warm_receive(private_fd, &sign, 1, NULL);
}

pid_t warm_fork(const struct guest *guest, const struct step_spec *step,
                const int streams[STREAM_COUNT])
{
    struct warm_parents *parents = guest->warm_parents;
    struct warm_slot *slot = &parents->slot;
    if (!warm_suits(parents->pool->python, parents->pool->prefixes, guest->spec, step))
        return -1;
    slot->is_wanted = true;
    slot->scripts++;
    int place = warm_find(slot);
    if (place < 0)
        return -1;

    const struct warm_parent *parent = &parents->items[place];
    struct warm_state *state = &slot->parents[place];
    if (state->phase == WARM_STARTING)
        await_ready(parent, state);
    if (state->phase != WARM_READY)
        return -1;

    state->forks++;
    state->used_script = slot->scripts;
    state->used_ms = clock_monotonic_ms();
    pid_t pid;
    AUTO_CLOSE int private_fd = ask_for_child(parent);
    if (await_child(private_fd, &pid) < 0)
        state->phase = WARM_BROKEN;
    else if (hand_over(private_fd, guest, step, streams) == 0)
        return pid;
    descendants_end();
    return -1;
}
