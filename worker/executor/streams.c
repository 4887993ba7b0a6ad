#include "worker/executor/streams.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "shared/base/file.h"

#define CHUNK_BYTES (64 * KIB)
/* A step may have grown its pipe to the system's usual limit. */
#define CHUNKS_IN_PIPE_MAX (MIB / CHUNK_BYTES + 1)

/* Writes what the pipe takes, and gives that size. Closes a pipe whose reader has gone. */
static size_t offer(struct watch *watch, struct slice bytes)
{
    ssize_t size = bytes.size > 0 && watch->fd >= 0 ? write(watch->fd, bytes.data, bytes.size) : 0;
    if (size < 0 && errno != EAGAIN && errno != EINTR)
        fd_close(&watch->fd);
    return size > 0 ? (size_t)size : 0;
}

void streams_feed(struct streams *streams)
{
    struct input_pipe *input = &streams->input;
    struct console *console = streams->console;
    input->rest = slice_from(input->rest, offer(&input->watch, input->rest));
    if (console && input->rest.size == 0 && console->typed.size > 0)
        buffer_drop_front(&console->typed, offer(&input->watch, buffer_slice(&console->typed)));

    bool has_more = input->rest.size > 0 || (console && console->typed.size > 0);
    if (!has_more && !(console && console->is_open) && !streams->sift)
        fd_close(&input->watch.fd);
    if (input->watch.fd >= 0 && has_more != input->is_watched) /* Most input fits the pipe. */
        loop_watch(streams->loop, &input->watch, has_more ? EPOLLOUT : 0);
    input->is_watched = has_more && input->watch.fd >= 0;
}

static void feed_more(struct watch *watch)
{
    if (watch->fd >= 0)
        streams_feed(CONTAINER_OF(watch, struct streams, input.watch));
}

static void add_to_end(struct buffer *kept, struct slice chunk, size_t limit)
{
    buffer_add_slice(kept, chunk);
    if (kept->size > limit) /* Down to half, so that bytes are seldom moved. */
        buffer_drop_front(kept, kept->size - limit / 2);
}

static void keep(struct output_pipe *output, struct slice chunk)
{
    struct capture *capture = output->capture;
    struct console *console = output->streams->console;
    if (!capture)
        return;
    if (console)
        console->hear(console, output != output->streams->outputs, chunk);

    size_t room = output->limit - capture->bytes.size;
    bool overflows = chunk.size > room;
    if (overflows && output->keeps_tail) {
        if (!capture->truncated) /* The tail may reach back into the head. */
            buffer_add_slice(&capture->tail, buffer_slice(&capture->bytes));
        add_to_end(&capture->tail, chunk, output->limit);
    }
    capture->truncated |= overflows;
    capture->printed_bytes += chunk.size;
    if (output->keeps_end)
        add_to_end(&capture->bytes, chunk, output->limit);
    else
        buffer_add(&capture->bytes, chunk.data, overflows ? room : chunk.size);
}

/* Returns whether there may be more right now. */
static bool take_chunk(struct output_pipe *output)
{
    if (output->watch.fd < 0)
        return false;
    char chunk[CHUNK_BYTES];
    ssize_t size = TEMP_FAILURE_RETRY(read(output->watch.fd, chunk, sizeof chunk));
    if (size == 0 || (size < 0 && errno != EAGAIN))
        fd_close(&output->watch.fd);
    if (size <= 0)
        return false;

    struct streams *streams = output->streams;
    if (streams->sift && output == streams->outputs)
        streams->sift(streams, (struct slice){ chunk, (size_t)size });
    else
        keep(output, (struct slice){ chunk, (size_t)size });
    return true;
}

static void take_all(struct output_pipe *output)
{
    for (size_t chunks = 0; chunks < CHUNKS_IN_PIPE_MAX && take_chunk(output); chunks++)
        continue;
}

static void take_more(struct watch *watch)
{
    take_chunk(CONTAINER_OF(watch, struct output_pipe, watch));
}

void streams_init(struct streams *streams, struct loop *loop)
{
    *streams = (struct streams){
        .loop = loop,
        .input.watch = { feed_more, -1 },
        .outputs = { { { take_more, -1 }, .streams = streams },
                     { { take_more, -1 }, .streams = streams } },
    };
}

/* Only our end is non-blocking. A step that has a file needs no pipe. */
static int open_pipe(struct watch *ours, bool we_write, int file_fd, int *ret_theirs)
{
    if (file_fd >= 0)
        return *ret_theirs = fcntl(file_fd, F_DUPFD_CLOEXEC, 0);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    ours->fd = ends[we_write];
    *ret_theirs = ends[!we_write];
    return fcntl(ours->fd, F_SETFL, O_NONBLOCK);
}

void streams_capture(struct streams *streams, const struct step *step, struct step_outcome *outcome)
{
    if (!outcome) {
        streams->outputs[0].capture = streams->outputs[1].capture = NULL;
        return;
    }
    streams->outputs[0].capture = &outcome->output;
    streams->outputs[0].limit = step->output_limit;
    streams->outputs[1].capture = &outcome->errors;
    streams->outputs[1].limit =
        step->output_limit < STREAM_BYTES_MAX ? step->output_limit : STREAM_BYTES_MAX;
    streams->outputs[0].keeps_end = streams->outputs[1].keeps_end = step->keeps_ends;
    streams->outputs[0].keeps_tail = streams->outputs[1].keeps_tail = step->keeps_tails;
}

int streams_open(struct streams *streams, const struct step *step, struct step_outcome *outcome,
                 struct console *console, int ret_fds[STREAM_COUNT])
{
    streams->console = console;
    streams->input.is_watched = false;
    streams->input.rest = buffer_slice(&step->input);
    streams_capture(streams, step, outcome);

    AUTO_CLOSE int input = -1;
    AUTO_CLOSE int output = -1;
    AUTO_CLOSE int errors = -1;
    if (open_pipe(&streams->input.watch, true, step->input_fd, &input) < 0 ||
        open_pipe(&streams->outputs[0].watch, false, step->output_fd, &output) < 0 ||
        open_pipe(&streams->outputs[1].watch, false, -1, &errors) < 0)
        return -1;

    streams_feed(streams);
    for (size_t i = 0; i < ARRAY_LENGTH(streams->outputs); i++)
        if (streams->outputs[i].watch.fd >= 0)
            loop_watch(streams->loop, &streams->outputs[i].watch, EPOLLIN);
    ret_fds[STDIN_FILENO] = fd_take(&input);
    ret_fds[STDOUT_FILENO] = fd_take(&output);
    ret_fds[STDERR_FILENO] = fd_take(&errors);
    return 0;
}

void streams_keep_output(struct streams *streams, struct slice bytes)
{
    if (bytes.size > 0)
        keep(&streams->outputs[0], bytes);
}

void streams_send(struct streams *streams, struct slice bytes)
{
    streams->input.rest = bytes;
    streams->input.size = bytes.size;
    streams_feed(streams);
}

bool streams_input_is_unread(const struct streams *streams)
{
    const struct input_pipe *input = &streams->input;
    size_t written = input->size - input->rest.size;
    int in_pipe = 0;
    return written == 0 ||
           (ioctl(input->watch.fd, FIONREAD, &in_pipe) == 0 && (size_t)in_pipe >= written);
}

void streams_end_input(struct streams *streams)
{
    fd_close(&streams->input.watch.fd);
    streams->input.rest = (struct slice){ 0 };
}

bool streams_catch_up(struct streams *streams)
{
    struct pollfd events[] = { { streams->outputs[0].watch.fd, POLLIN, 0 },
                               { streams->outputs[1].watch.fd, POLLIN, 0 },
                               { streams->input.watch.fd, 0, 0 } };
    if (poll(events, ARRAY_LENGTH(events), 0) != 0)
        streams_drain(streams);
    return streams->outputs[0].watch.fd >= 0 && streams->input.watch.fd >= 0 && !events[2].revents;
}

void streams_take_errors(struct streams *streams)
{
    take_all(&streams->outputs[1]);
}

void streams_drain(struct streams *streams)
{
    for (size_t i = 0; i < ARRAY_LENGTH(streams->outputs); i++)
        take_all(&streams->outputs[i]);
}

void streams_close(struct streams *streams)
{
    streams->sift = NULL;
    fd_close(&streams->input.watch.fd);
    streams_drain(streams);
    for (size_t i = 0; i < ARRAY_LENGTH(streams->outputs); i++)
        fd_close(&streams->outputs[i].watch.fd);
    streams->console = NULL;
}
