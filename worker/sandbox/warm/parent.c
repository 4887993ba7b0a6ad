#include "worker/sandbox/warm/parent.h"

#include <linux/capability.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "worker/sandbox/isolation/oom_score.h"
#include "worker/sandbox/warm/fork_protocol.h"

/* To enter a run's namespaces, and to give it its pipes. */
#define CAPABILITIES (1U << CAP_SYS_ADMIN | 1U << CAP_SYS_CHROOT | 1U << CAP_CHOWN)
#define COMPLAINT_BYTES_MAX 400
#define FIRST_FREE_FD (WARM_PLUGIN_FD + 1)

int warm_parent_reserve_capabilities(void)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
    if (syscall(SYS_capget, &header, sets) < 0)
        return -1;
    sets[0].inheritable = CAPABILITIES & sets[0].permitted;
    return (int)syscall(SYS_capset, &header, sets);
}

/* Only ambient capabilities outlast the exec of a user who is not root. */
static int take_identity(const struct identity *identity)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {
        { CAPABILITIES, CAPABILITIES, CAPABILITIES },
    };
    if (prctl(PR_SET_KEEPCAPS, 1) < 0 ||
        setresgid(identity->gid, identity->gid, identity->gid) < 0 ||
        setresuid(identity->uid, identity->uid, identity->uid) < 0 ||
        syscall(SYS_capset, &header, sets) < 0)
        return -1;
    for (unsigned number = 0; number < 32; number++)
        if ((CAPABILITIES >> number & 1) &&
            prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, number, 0, 0) < 0)
            return -1;
    return 0;
}

/* Its standard streams are pipes, as the objects that it makes for them will be a run's. */
static int take_descriptors(int socket_fd, int plugin_fd)
{
    int unused[2];
    if (pipe(unused) < 0)
        return -1;
    int wanted[FIRST_FREE_FD] = { unused[0], unused[1], STDERR_FILENO };
    wanted[WARM_SOCKET_FD] = socket_fd;
    wanted[WARM_PLUGIN_FD] = plugin_fd;
    for (int fd = 0; fd < FIRST_FREE_FD; fd++)
        wanted[fd] = fcntl(wanted[fd], F_DUPFD, FIRST_FREE_FD);
    for (int fd = 0; fd < FIRST_FREE_FD; fd++)
        if (dup2(wanted[fd], fd) < 0)
            return -1;
    return close_range(FIRST_FREE_FD, ~0U, 0);
}

static _Noreturn void become_parent(const struct warm_parents *parents, int complaints_fd,
                                    int socket_fd)
{
    char *argv[] = { (char *)parents->pool->python, WARM_FLAGS, WARM_SCRIPT, NULL };
    char *environment[] = { WARM_FIXED_VARIABLES,
                            "LD_BIND_NOW=1", /* Or each child would look symbols up. */

                            string_format("LD_PRELOAD=/proc/self/fd/%d", WARM_PLUGIN_FD), NULL };
    oom_score_raise();
    if (dup2(complaints_fd, STDERR_FILENO) >= 0 && setns(parents->netns->fd, CLONE_NEWNET) == 0 &&
        setns(parents->root->namespace_fd, CLONE_NEWNS) == 0 &&
        take_identity(parents->identity) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
        take_descriptors(socket_fd, parents->pool->plugin_fd) == 0)
        execve(argv[0], argv, environment);
    struct error err;
    error_record(&err, ERR_SYSTEM, errno,
                 "start it with CAP_SYS_ADMIN, CAP_SYS_CHROOT and CAP_CHOWN");
    fd_write_all(STDERR_FILENO, slice_of(err.message));
    _exit(EXIT_FAILED);
}

static int spawn(const struct warm_parents *parents, struct warm_parent *parent)
{
    int ends[2];
    if (pipe2(ends, O_NONBLOCK | O_CLOEXEC) < 0)
        return -1;
    AUTO_CLOSE int complaints = ends[0];
    AUTO_CLOSE int its_complaints = ends[1];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int its = ends[1];
    parent->pid = fork();
    if (parent->pid == 0)
        become_parent(parents, its_complaints, its);
    if (parent->pid < 0)
        return -1;
    parent->socket_fd = fd_take(&ours);
    parent->complaints_fd = fd_take(&complaints);
    return 0;
}

/* A slot has a seat for as long as it has a parent. */
static void release_seat(const struct warm_parents *parents)
{
    if (warm_count(&parents->slot) == 0)
        warm_pool_leave_seat(parents->pool);
}

static void stop(struct warm_parents *parents, int place)
{
    struct warm_parent *parent = &parents->items[place];
    if (parents->slot.parents[place].phase == WARM_ABSENT)
        return;
    kill(parent->pid, SIGKILL);
    waitpid(parent->pid, NULL, 0);
    fd_close(&parent->socket_fd);
    fd_close(&parent->complaints_fd);
    parents->slot.parents[place].phase = WARM_ABSENT;
    release_seat(parents);
}

static void start(struct warm_parents *parents, int place, int64_t now_ms)
{
    struct warm_slot *slot = &parents->slot;
    stop(parents, place);
    if (warm_count(slot) == 0 && !warm_pool_take_seat(parents->pool))
        return;
    if (spawn(parents, &parents->items[place]) == 0) {
        struct warm_state *state = &slot->parents[place];
        *state =
            (struct warm_state){ WARM_STARTING, .used_ms = now_ms, .used_script = slot->scripts };
        memcpy(state->tenant, slot->tenant, sizeof state->tenant);
        return;
    }
    log_warning("Python starts cold in a slot, as no process can be made to keep it warm: %m");
    slot->retry_ms = now_ms + WARM_RETRY_MS;
    release_seat(parents);
}

void warm_parents_stop(struct warm_parents *parents)
{
    for (int i = 0; i < WARM_PARENTS_PER_SLOT; i++)
        stop(parents, i);
}

/* For a parent that has served no run: the next would hardly do better. */
static void back_off(struct warm_parents *parents, int place)
{
    parents->slot.retry_ms = clock_monotonic_ms() + WARM_RETRY_MS;
    AUTO_BUFFER struct buffer said = { 0 };
    AUTO_BUFFER struct buffer cause = { 0 };
    fd_read_some(parents->items[place].complaints_fd, COMPLAINT_BYTES_MAX, &said);
    text_add_printable(&cause, text_trim(buffer_slice(&said)));
    log_warning("Python starts cold in a slot, as %s cannot be kept warm: %s. Name a dynamically "
                "linked CPython 3.8 or later with --python, or set --warm-python 0",
                parents->pool->python, cause.size > 0 ? cause.data : "it gave no reason");
}

/* A parent says one thing, that it is ready. */
static void listen_to(struct warm_parents *parents, int place)
{
    struct warm_state *state = &parents->slot.parents[place];
    char sign;
    ssize_t size = recv(parents->items[place].socket_fd, &sign, 1, MSG_DONTWAIT);
    if (size > 0)
        state->phase = WARM_READY;
    if (size > 0 || (size < 0 && errno == EAGAIN))
        return;
    if (state->phase == WARM_STARTING)
        back_off(parents, place);
    stop(parents, place);
}

void warm_parents_offer(struct warm_parents *parents, struct guest *guest)
{
    struct warm_slot *slot = &parents->slot;
    const char *tenant = guest->spec->tenant;
    guest->other_processes = (int64_t)warm_count(slot);
    if (parents->pool->seats == 0 || !*tenant || strlen(tenant) >= sizeof slot->tenant)
        return;
    snprintf(slot->tenant, sizeof slot->tenant, "%s", tenant);
    guest->warm_parents = parents;
    guest->start_warm = warm_fork;
}

static void follow_rules(struct warm_parents *parents, int64_t now_ms)
{
    struct warm_slot *slot = &parents->slot;
    for (int i = 0; i < WARM_PARENTS_PER_SLOT; i++) {
        const struct warm_state *state = &slot->parents[i];
        if (state->phase == WARM_BROKEN && state->forks == 1)
            back_off(parents, i);
        if (warm_should_stop(state, now_ms))
            stop(parents, i);
    }
    int place = warm_place_to_start(slot, now_ms);
    if (place >= 0)
        start(parents, place, now_ms);
    slot->is_wanted = false;
}

void warm_parents_tend(struct warm_parents *parents, int socket_fd)
{
    for (;;) {
        int64_t now_ms = clock_monotonic_ms();
        follow_rules(parents, now_ms);
        if (warm_count(&parents->slot) == 0)
            return;

        int64_t least_used_ms = now_ms;
        struct pollfd events[1 + WARM_PARENTS_PER_SLOT] = { { socket_fd, POLLIN, 0 } };
        for (int i = 0; i < WARM_PARENTS_PER_SLOT; i++) {
            const struct warm_state *state = &parents->slot.parents[i];
            bool is_there = state->phase != WARM_ABSENT;
            events[1 + i] =
                (struct pollfd){ is_there ? parents->items[i].socket_fd : -1, POLLIN, 0 };
            if (is_there && state->used_ms < least_used_ms)
                least_used_ms = state->used_ms;
        }
        poll(events, ARRAY_LENGTH(events), (int)(least_used_ms + WARM_UNUSED_MS_MAX - now_ms));
        for (int i = 0; i < WARM_PARENTS_PER_SLOT; i++)
            if (events[1 + i].revents)
                listen_to(parents, i);
        if (events[0].revents)
            return;
    }
}
