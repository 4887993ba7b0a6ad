#include "worker/sandbox/docker/guest/ferry.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "worker/sandbox/docker/guest/survey.h"
#include "worker/sandbox/packet.h"
#include "worker/sandbox/protocol.h"

struct ferry {
    int socket_fd;
    struct buffer heard, unsaid;
    int streams[STREAM_COUNT]; /* Our ends of the step's pipes. */
    struct buffer input;
    bool has_all_input;
    struct buffer exited;       /* Init's answer, which waits until the pipes are empty. */
    struct guest_usage earlier; /* Of the runs that a named container had before. */
};

/* Nothing is lost if only a part is written, or nothing. Gives how much, or -1. */
static ssize_t write_some(int fd, struct buffer *bytes)
{
    ssize_t size = write(fd, bytes->data, bytes->size);
    if (size > 0)
        buffer_drop_front(bytes, (size_t)size);
    return size < 0 && errno == EAGAIN ? 0 : size;
}

static int spawn(struct ferry *ferry, struct slice message)
{
    int theirs[STREAM_COUNT];
    for (int i = 0; i < STREAM_COUNT; i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0 || fcntl(ends[i == STDIN_FILENO], F_SETFL, O_NONBLOCK) < 0)
            return -1;
        ferry->streams[i] = ends[i == STDIN_FILENO];
        theirs[i] = ends[i != STDIN_FILENO];
    }
    ferry->has_all_input = false;
    int status = packet_send(ferry->socket_fd, message, theirs, STREAM_COUNT);
    for (int i = 0; i < STREAM_COUNT; i++)
        fd_close(&theirs[i]);
    return status;
}

static int obey(struct ferry *ferry, const struct frame *frame)
{
    if (frame->type == FRAME_SPAWN)
        return spawn(ferry, frame->content);
    if (frame->type == FRAME_MESSAGE)
        return send(ferry->socket_fd, frame->content.data, frame->content.size, 0) < 0 ? -1 : 0;
    if (frame->type == FRAME_LOOK) {
        AUTO_BUFFER struct buffer sights = survey_paths(frame->content);
        frame_add(&ferry->unsaid, FRAME_SIGHTS, sights.data, sights.size);
        return 0;
    }
    if (frame->type != FRAME_INPUT)
        return -1;
    ferry->has_all_input = frame->content.size == 0;
    if (ferry->streams[STDIN_FILENO] >= 0)
        buffer_add_slice(&ferry->input, frame->content);
    return 0;
}

static int hear(struct ferry *ferry)
{
    ssize_t size = fd_read_some(STDIN_FILENO, FRAME_CHUNK_BYTES, &ferry->heard);
    if (size <= 0)
        return size < 0 && errno == EAGAIN ? 0 : -1;
    struct frame frame;
    int status;
    while ((status = frame_peek(&ferry->heard, &frame)) > 0) {
        if (obey(ferry, &frame) < 0)
            return -1;
        frame_drop(&ferry->heard, &frame);
    }
    return status;
}

static void end_input(struct ferry *ferry)
{
    fd_close(&ferry->streams[STDIN_FILENO]);
    buffer_done(&ferry->input);
}

static void feed(struct ferry *ferry)
{
    int64_t size =
        ferry->input.size > 0 ? write_some(ferry->streams[STDIN_FILENO], &ferry->input) : 0;
    if (size > 0)
        frame_add(&ferry->unsaid, FRAME_TAKEN, &size, sizeof size);
    if (size < 0 || (ferry->has_all_input && ferry->input.size == 0))
        end_input(ferry);
}

/* Once the step has ended, an empty pipe is at its end, whoever may still hold it. */
static void drain(struct ferry *ferry, int stream)
{
    char chunk[FRAME_CHUNK_BYTES];
    ssize_t size = read(ferry->streams[stream], chunk, sizeof chunk);
    if (size > 0)
        frame_add(&ferry->unsaid, stream == STDOUT_FILENO ? FRAME_OUTPUT : FRAME_ERRORS, chunk,
                  (size_t)size);
    else if (size == 0 || errno != EAGAIN || ferry->exited.size > 0)
        fd_close(&ferry->streams[stream]);
}

static void report_end(struct ferry *ferry)
{
    struct guest_usage usage = survey_usage();
    usage.oom_kills -= ferry->earlier.oom_kills;
    usage.memory_refusals -= ferry->earlier.memory_refusals;
    usage.process_refusals -= ferry->earlier.process_refusals;
    end_input(ferry);
    frame_add(&ferry->unsaid, FRAME_USAGE, &usage, sizeof usage);
    frame_add(&ferry->unsaid, FRAME_EXITED, ferry->exited.data, ferry->exited.size);
    buffer_done(&ferry->exited);
}

static int carry(struct ferry *ferry)
{
    bool has_room = ferry->unsaid.size < FRAME_CHUNK_BYTES;
    bool is_ending = ferry->exited.size > 0;
    struct pollfd events[] = {
        { ferry->input.size > 0 ? ferry->streams[STDIN_FILENO] : -1, POLLOUT, 0 },
        { has_room ? ferry->streams[STDOUT_FILENO] : -1, POLLIN, 0 },
        { has_room ? ferry->streams[STDERR_FILENO] : -1, POLLIN, 0 },
        { STDIN_FILENO, POLLIN, 0 },
        { ferry->socket_fd, POLLIN, 0 },
        { ferry->unsaid.size > 0 ? STDOUT_FILENO : -1, POLLOUT, 0 },
    };
    poll(events, ARRAY_LENGTH(events), is_ending && has_room ? 0 : -1);
    if ((events[3].revents && hear(ferry) < 0) ||
        (events[4].revents && fd_read_some(ferry->socket_fd, 4 * KIB, &ferry->exited) <= 0))
        return -1;
    feed(ferry);
    for (int stream = STDOUT_FILENO; stream < STREAM_COUNT; stream++)
        if (events[stream].revents || (is_ending && events[stream].fd >= 0))
            drain(ferry, stream);
    if (ferry->exited.size > 0 && ferry->streams[STDOUT_FILENO] < 0 &&
        ferry->streams[STDERR_FILENO] < 0)
        report_end(ferry);
    return ferry->unsaid.size > 0 && write_some(STDOUT_FILENO, &ferry->unsaid) < 0 ? -1 : 0;
}

void *ferry_main(void *socket_fd)
{
    struct ferry ferry = {
        .socket_fd = *(int *)socket_fd,
        .streams = { -1, -1, -1 },
        .earlier = survey_usage(),
    };
    if (fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK) == 0 &&
        fcntl(STDOUT_FILENO, F_SETFL, O_NONBLOCK) == 0)
        while (carry(&ferry) == 0)
            continue;
    shutdown(ferry.socket_fd, SHUT_RDWR);
    return NULL;
}
