/* Init's work in a native sandbox that plans join:
 *
 *   init            holds the sandbox open, and forks a runner for each JOIN
 *     runner        has that plan's socket, and reports the plan's usage
 *       supervisor  serves one SPAWN; see supervisor.h
 *         step
 *
 * All but the step keep init's privilege, and stay outside the run's cgroup. Only a supervisor ever
 * reads a step's arguments and variables. */
#include <poll.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "worker/sandbox/guest/supervisor.h"
#include "worker/sandbox/packet.h"

/* A runner and its supervisor. */
#define PROCESSES_OF_A_PLAN 2

/* Until it executes its program, a command has the run's uid and the memory of its supervisor,
 * which is root. This debugging mode would open that memory to the sandbox's other processes. */
static int check_dumpable_mode(struct error *err)
{
    AUTO_BUFFER struct buffer mode = { 0 };
    if (file_read(AT_FDCWD, "/proc/sys/fs/suid_dumpable", KIB, &mode, err) < 0)
        return error_wrap(err, ERR_ISOLATION_UNAVAILABLE, "cannot keep a sandbox");
    if (buffer_text(&mode)[0] != '1')
        return 0;
    return error_set(err, ERR_ISOLATION_UNAVAILABLE,
                     "the sysctl fs.suid_dumpable is 1, which would give a kept sandbox a way to "
                     "root; set it to 0 or 2");
}

/* No step can reach this /proc, and so none can take the lock on it. */
int joins_set_up(struct init *init, struct error *err)
{
    if (view_open_proc(&init->proc_fd, err) < 0)
        return -1;
    return init->guest->identity->is_own ? check_dumpable_mode(err) : 0;
}

static int run_steps(const struct init *init, struct sandbox_end *end)
{
    for (struct step_usage usage = { 0 }; !usage.is_last;) {
        AUTO_CLOSE int report_fd = supervisor_start(init, -1);
        if (report_fd < 0)
            return error_errno(&end->error, ERR_SYSTEM, "start a process in the kept sandbox");
        if (supervisor_await(report_fd, &usage) < 0)
            return error_set(&end->error, ERR_SYSTEM,
                             "the step's supervisor was killed, and the kept sandbox with it");
        end->cpu_us += usage.cpu_us;
        if (usage.peak_memory_bytes > end->peak_memory_bytes)
            end->peak_memory_bytes = usage.peak_memory_bytes;
    }
    return 0;
}

/* The cgroup's peak may be another plan's, but its counters tell what happened during this one. */
static _Noreturn void become_runner(struct init init, int socket_fd)
{
    struct guest guest = *init.guest;
    guest.start_warm = NULL; /* A warm interpreter's child would fall to init. */
    guest.other_processes += PROCESSES_OF_A_PLAN;
    close(init.socket_fd);
    init.socket_fd = socket_fd;
    init.guest = &guest;

    struct message answer = { MESSAGE_CLOSED, .closed = *guest.end };
    struct slot_cgroup cgroup = *guest.cgroup;
    struct sandbox_end before = { 0 }, after = { 0 };
    slot_cgroup_end(&cgroup, &before);
    run_steps(&init, &answer.closed);
    slot_cgroup_end(&cgroup, &after);
    answer.closed.has_cgroup = after.has_cgroup;
    answer.closed.oom_kills = after.oom_kills - before.oom_kills;
    answer.closed.limits_met = (after.limits_met & MET_PROCESSES) |
                               (answer.closed.oom_kills > 0 ? after.limits_met & MET_MEMORY : 0) |
                               (view_is_full() ? MET_DISK : 0);
    message_send(socket_fd, &answer);
    packet_await_hangup(socket_fd);
    _exit(EXIT_OK);
}

/* A plan for which no runner can be started finds its socket closed. */
static void take_message(const struct init *init)
{
    AUTO_MESSAGE struct message message = { 0 };
    if (message_receive(init->socket_fd, &message) <= 0 || message.type == MESSAGE_CLOSE)
        _exit(EXIT_OK);
    if (message.type == MESSAGE_JOIN && fork() == 0)
        become_runner(*init, message.fds[0]);
    if (message.type == MESSAGE_DENY && !steps_obey_deny(init->guest, &message.deny))
        _exit(EXIT_FAILED);
}

void joins_serve(const struct init *init)
{
    const struct guest *guest = init->guest;
    struct pollfd events[] = {
        { init->children_fd, POLLIN, 0 },
        { init->socket_fd, POLLIN, 0 },
        { guest->spec->has_network ? guest->network_lifeline_fd : -1, POLLIN, 0 },
    };
    message_send(init->socket_fd, &(struct message){ .type = MESSAGE_READY });
    while (!events[2].revents) {
        poll(events, ARRAY_LENGTH(events), -1);
        if (events[0].revents)
            steps_reap(init, -1, NULL);
        if (events[1].revents)
            take_message(init);
    }
    error_record(&init->report->failure, ERR_SYSTEM, 0,
                 "the kept sandbox lost its network, as its slirp4netns died");
    _exit(EXIT_FAILED);
}
