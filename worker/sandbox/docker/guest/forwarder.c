#include "worker/sandbox/docker/guest/forwarder.h"

#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "worker/sandbox/docker/guest/inspect.h"
#include "worker/sandbox/guest/process_usage.h"
#include "worker/sandbox/guest/supervisor.h"
#include "worker/sandbox/packet.h"
#include "worker/sandbox/protocol.h"

struct forwarder {
    int socket_fd;
    struct buffer incoming, outgoing;
    int streams[STREAM_COUNT]; /* Our ends of the step's pipes. */
    struct buffer input;
    bool has_all_input;
    struct buffer exited;       /* Init's answer, which waits until the pipes are empty. */
    struct guest_usage earlier; /* Of the runs that a named container had before. */

    /* Only for a resident. */
    int proc_fd;
    struct process_usage processes;
    struct guest_usage measured; /* The container's counters at the last MEASURE. */

    /* Only for a plan that has joined the container. `socket_fd` is then -1 between steps. */
    struct init *joined;
    int report_fd;
    struct step_usage own; /* Of all its steps. */
};

/* Nothing is lost if only a part is written, or nothing. Gives how much, or -1. */
static ssize_t write_some(int fd, struct buffer *bytes)
{
    ssize_t size = write(fd, bytes->data, bytes->size);
    if (size > 0)
        buffer_drop_front(bytes, (size_t)size);
    return size < 0 && errno == EAGAIN ? 0 : size;
}

static int start_supervisor(struct forwarder *forwarder)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;
    forwarder->socket_fd = pair[0];
    forwarder->joined->socket_fd = pair[1];
    forwarder->report_fd = supervisor_start(forwarder->joined, pair[0]);
    fd_close(&forwarder->joined->socket_fd);
    return forwarder->report_fd < 0 ? -1 : 0;
}

static int take_exit(struct forwarder *forwarder)
{
    /* A supervisor that has ended with a signal unread leaves this error before its answer. */
    ssize_t size = fd_read_some(forwarder->socket_fd, 4 * KIB, &forwarder->exited);
    if (size <= 0 || !forwarder->joined)
        return size > 0 || (size < 0 && errno == ECONNRESET) ? 0 : -1;

    struct step_usage usage;
    AUTO_CLOSE int report_fd = fd_take(&forwarder->report_fd);
    fd_close(&forwarder->socket_fd);
    if (supervisor_await(report_fd, &usage) < 0)
        return -1;
    forwarder->own.cpu_us += usage.cpu_us;
    if (usage.peak_memory_bytes > forwarder->own.peak_memory_bytes)
        forwarder->own.peak_memory_bytes = usage.peak_memory_bytes;
    return 0;
}

static int spawn(struct forwarder *forwarder, struct slice message)
{
    if (forwarder->joined && start_supervisor(forwarder) < 0)
        return -1;
    int theirs[STREAM_COUNT];
    for (int i = 0; i < STREAM_COUNT; i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0 || fcntl(ends[i == STDIN_FILENO], F_SETFL, O_NONBLOCK) < 0)
            return -1;
        forwarder->streams[i] = ends[i == STDIN_FILENO];
        theirs[i] = ends[i != STDIN_FILENO];
    }
    forwarder->has_all_input = false;
    int status = packet_send(forwarder->socket_fd, message, theirs, STREAM_COUNT);
    for (int i = 0; i < STREAM_COUNT; i++)
        fd_close(&theirs[i]);
    return status;
}

/* Once the step has ended, an empty pipe is at its end, whoever may still hold it. */
static void drain(struct forwarder *forwarder, int stream)
{
    char chunk[FRAME_CHUNK_BYTES];
    ssize_t size = read(forwarder->streams[stream], chunk, sizeof chunk);
    if (size > 0)
        frame_add(&forwarder->outgoing, stream == STDOUT_FILENO ? FRAME_OUTPUT : FRAME_ERRORS,
                  chunk, (size_t)size);
    else if (size == 0 || errno != EAGAIN || forwarder->exited.size > 0)
        fd_close(&forwarder->streams[stream]);
}

static void measure(struct forwarder *forwarder)
{
    for (int stream = STDOUT_FILENO; stream < STREAM_COUNT; stream++) {
        int waiting = 0;
        ioctl(forwarder->streams[stream], FIONREAD, &waiting);
        for (; waiting > 0; waiting -= (int)FRAME_CHUNK_BYTES)
            drain(forwarder, stream);
    }
    if (forwarder->proc_fd < 0)
        forwarder->proc_fd = folder_open(AT_FDCWD, "/proc");
    const struct guest_usage before = forwarder->measured;
    struct guest_usage usage = forwarder->measured = inspect_usage();
    usage.cpu_us = process_usage_take_cpu_us(&forwarder->processes, forwarder->proc_fd);
    usage.peak_memory_bytes =
        process_usage_take_peak_bytes(&forwarder->processes, forwarder->proc_fd);
    usage.oom_kills -= before.oom_kills;
    usage.memory_refusals -= before.memory_refusals;
    usage.process_refusals -= before.process_refusals;
    frame_add(&forwarder->outgoing, FRAME_MEASURED, &usage, sizeof usage);
}

static int obey(struct forwarder *forwarder, const struct frame *frame)
{
    if (frame->type == FRAME_SPAWN)
        return spawn(forwarder, frame->content);
    if (frame->type == FRAME_MESSAGE) { /* A supervisor may have ended already. */
        ssize_t sent = send(forwarder->socket_fd, frame->content.data, frame->content.size, 0);
        return sent < 0 && !forwarder->joined ? -1 : 0;
    }
    if (frame->type == FRAME_HOLD) /* The kernel then reaps the orphans that fall to us. */
        return signal(SIGCHLD, SIG_IGN) == SIG_ERR ? -1 : 0;
    if (frame->type == FRAME_MEASURE) {
        measure(forwarder);
        return 0;
    }
    if (frame->type == FRAME_INSPECT) {
        AUTO_BUFFER struct buffer statuses = inspect_paths(frame->content);
        frame_add(&forwarder->outgoing, FRAME_MOUNTS, statuses.data, statuses.size);
        return 0;
    }
    if (frame->type != FRAME_INPUT)
        return -1;
    forwarder->has_all_input = frame->content.size == 0;
    if (forwarder->streams[STDIN_FILENO] >= 0)
        buffer_add_slice(&forwarder->input, frame->content);
    return 0;
}

static int receive(struct forwarder *forwarder)
{
    ssize_t size = fd_read_some(STDIN_FILENO, FRAME_CHUNK_BYTES, &forwarder->incoming);
    if (size <= 0)
        return size < 0 && errno == EAGAIN ? 0 : -1;
    struct frame frame;
    int status;
    while ((status = frame_peek(&forwarder->incoming, &frame)) > 0) {
        if (obey(forwarder, &frame) < 0)
            return -1;
        frame_drop(&forwarder->incoming, &frame);
    }
    return status;
}

static void end_input(struct forwarder *forwarder)
{
    fd_close(&forwarder->streams[STDIN_FILENO]);
    buffer_done(&forwarder->input);
}

static void feed(struct forwarder *forwarder)
{
    int64_t size = forwarder->input.size > 0
                       ? write_some(forwarder->streams[STDIN_FILENO], &forwarder->input)
                       : 0;
    if (size > 0)
        frame_add(&forwarder->outgoing, FRAME_TAKEN, &size, sizeof size);
    if (size < 0 || (forwarder->has_all_input && forwarder->input.size == 0))
        end_input(forwarder);
}

static void report_end(struct forwarder *forwarder)
{
    struct guest_usage usage = inspect_usage();
    usage.oom_kills -= forwarder->earlier.oom_kills;
    usage.memory_refusals -= forwarder->earlier.memory_refusals;
    usage.process_refusals -=
        forwarder->earlier.process_refusals + forwarder->measured.process_refusals;
    if (forwarder->joined) {
        usage.cpu_us = forwarder->own.cpu_us;
        usage.peak_memory_bytes = forwarder->own.peak_memory_bytes;
    }
    end_input(forwarder);
    frame_add(&forwarder->outgoing, FRAME_USAGE, &usage, sizeof usage);
    frame_add(&forwarder->outgoing, FRAME_EXITED, forwarder->exited.data, forwarder->exited.size);
    buffer_done(&forwarder->exited);
}

static int carry(struct forwarder *forwarder)
{
    bool has_room = forwarder->outgoing.size < FRAME_CHUNK_BYTES;
    bool is_ending = forwarder->exited.size > 0;
    struct pollfd events[] = {
        { forwarder->input.size > 0 ? forwarder->streams[STDIN_FILENO] : -1, POLLOUT, 0 },
        { has_room ? forwarder->streams[STDOUT_FILENO] : -1, POLLIN, 0 },
        { has_room ? forwarder->streams[STDERR_FILENO] : -1, POLLIN, 0 },
        { STDIN_FILENO, POLLIN, 0 },
        { forwarder->socket_fd, POLLIN, 0 },
        { forwarder->outgoing.size > 0 ? STDOUT_FILENO : -1, POLLOUT, 0 },
    };
    poll(events, ARRAY_LENGTH(events), is_ending && has_room ? 0 : -1);
    if ((events[3].revents && receive(forwarder) < 0) ||
        (events[4].revents && take_exit(forwarder) < 0))
        return -1;
    feed(forwarder);
    for (int stream = STDOUT_FILENO; stream < STREAM_COUNT; stream++)
        if (events[stream].revents || (is_ending && events[stream].fd >= 0))
            drain(forwarder, stream);
    if (forwarder->exited.size > 0 && forwarder->streams[STDOUT_FILENO] < 0 &&
        forwarder->streams[STDERR_FILENO] < 0)
        report_end(forwarder);
    return forwarder->outgoing.size > 0 && write_some(STDOUT_FILENO, &forwarder->outgoing) < 0 ? -1
                                                                                               : 0;
}

static void forward(int socket_fd, struct init *joined)
{
    struct forwarder forwarder = {
        .socket_fd = socket_fd,
        .streams = { -1, -1, -1 },
        .earlier = inspect_usage(),
        .proc_fd = -1,
        .joined = joined,
    };
    if (fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK) == 0 &&
        fcntl(STDOUT_FILENO, F_SETFL, O_NONBLOCK) == 0)
        while (carry(&forwarder) == 0)
            continue;
    process_usage_done(&forwarder.processes);
    shutdown(forwarder.socket_fd, SHUT_RDWR);
}

void *forwarder_main(void *socket_fd)
{
    forward(*(int *)socket_fd, NULL);
    return NULL;
}

void forwarder_join(struct init *init)
{
    forward(-1, init);
}
