#include "worker/sandbox/streams.h"

#include <unistd.h>

#include "shared/base/file.h"

#define CHUNK_BYTES (64 * KIB)
/* A step may have grown its pipe to the system's usual limit. */
#define CHUNKS_IN_PIPE_MAX (MIB / CHUNK_BYTES + 1)

static void feed_more(struct watch *watch)
{
    struct feed *feed = CONTAINER_OF(watch, struct feed, watch);
    if (watch->fd < 0)
        return;
    ssize_t size = feed->rest.size > 0 ? write(watch->fd, feed->rest.data, feed->rest.size) : 0;
    if (size > 0)
        feed->rest = slice_from(feed->rest, (size_t)size);
    if (feed->rest.size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR))
        fd_close(&watch->fd);
}

/* Returns whether there may be more right now. */
static bool drain_chunk(struct drain *drain)
{
    if (drain->watch.fd < 0)
        return false;
    char chunk[CHUNK_BYTES];
    ssize_t size = TEMP_FAILURE_RETRY(read(drain->watch.fd, chunk, sizeof chunk));
    if (size == 0 || (size < 0 && errno != EAGAIN))
        fd_close(&drain->watch.fd);
    if (size <= 0)
        return false;

    struct buffer *kept = &drain->capture->bytes;
    size_t room = drain->limit - kept->size;
    drain->capture->truncated |= (size_t)size > room;
    buffer_add(kept, chunk, (size_t)size > room && !drain->keeps_end ? room : (size_t)size);
    if (kept->size > drain->limit) /* Down to half, so that bytes are seldom moved. */
        buffer_drop_front(kept, kept->size - drain->limit / 2);
    return true;
}

static void drain_more(struct watch *watch)
{
    drain_chunk(CONTAINER_OF(watch, struct drain, watch));
}

void streams_init(struct streams *streams, struct loop *loop)
{
    *streams = (struct streams){
        .loop = loop,
        .input.watch = { feed_more, -1 },
        .outputs = { { .watch = { drain_more, -1 } }, { .watch = { drain_more, -1 } } },
    };
}

/* Only our end is non-blocking. */
static int open_pipe(struct watch *ours, bool we_write, int *ret_theirs)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    ours->fd = ends[we_write];
    *ret_theirs = ends[!we_write];
    return fcntl(ours->fd, F_SETFL, O_NONBLOCK);
}

int streams_open(struct streams *streams, const struct step *step, struct step_outcome *outcome,
                 int ret_fds[STREAM_COUNT])
{
    streams->input.rest = buffer_slice(&step->input);
    streams->outputs[0].capture = &outcome->output;
    streams->outputs[0].limit = step->output_limit;
    streams->outputs[1].capture = &outcome->errors;
    streams->outputs[1].limit = STREAM_BYTES_MAX;
    streams->outputs[0].keeps_end = streams->outputs[1].keeps_end = step->keeps_ends;

    AUTO_CLOSE int input = -1;
    AUTO_CLOSE int output = -1;
    AUTO_CLOSE int errors = -1;
    if (open_pipe(&streams->input.watch, true, &input) < 0 ||
        open_pipe(&streams->outputs[0].watch, false, &output) < 0 ||
        open_pipe(&streams->outputs[1].watch, false, &errors) < 0)
        return -1;

    feed_more(&streams->input.watch); /* Most input fits the pipe, and is never watched. */
    if (streams->input.watch.fd >= 0)
        loop_watch(streams->loop, &streams->input.watch, EPOLLOUT);
    for (size_t i = 0; i < ARRAY_LENGTH(streams->outputs); i++)
        loop_watch(streams->loop, &streams->outputs[i].watch, EPOLLIN);
    ret_fds[STDIN_FILENO] = fd_take(&input);
    ret_fds[STDOUT_FILENO] = fd_take(&output);
    ret_fds[STDERR_FILENO] = fd_take(&errors);
    return 0;
}

void streams_close(struct streams *streams)
{
    fd_close(&streams->input.watch.fd);
    for (size_t i = 0; i < ARRAY_LENGTH(streams->outputs); i++) {
        struct drain *drain = &streams->outputs[i];
        for (size_t chunks = 0; chunks < CHUNKS_IN_PIPE_MAX && drain_chunk(drain); chunks++)
            continue;
        fd_close(&drain->watch.fd);
    }
}
