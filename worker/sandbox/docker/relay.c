#include "worker/sandbox/docker/relay.h"

#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/clock.h"
#include "shared/base/file.h"

struct outlet {
    int fd; /* -1 once nobody reads it. */
    struct buffer pending;
    int64_t room;
};

struct progress {
    struct relay *relay;
    int input_fd; /* -1 at its end. */
    size_t input_underway;
    struct outlet outlets[2];
    int64_t deadline_ms;
    bool is_killed, has_exited;
    int64_t measure_deadline_ms; /* 0 unless a MEASURE is under way. */
    bool is_measured;
    struct guest_usage measured;
};

static void progress_done(struct progress *progress)
{
    for (size_t i = 0; i < ARRAY_LENGTH(progress->outlets); i++)
        buffer_done(&progress->outlets[i].pending);
}

static struct outlet outlet_of(int fd, int64_t limit)
{
    struct stat status;
    bool is_limited = limit > 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
    return (struct outlet){ fd, .room = is_limited ? limit : INT64_MAX };
}

static int take_output(struct outlet *outlet, struct slice bytes, struct error *err)
{
    if ((int64_t)bytes.size > outlet->room)
        return error_set(err, ERR_SYSTEM, "the container has sent more than its step may print");
    outlet->room -= (int64_t)bytes.size;
    if (outlet->fd >= 0)
        buffer_add_slice(&outlet->pending, bytes);
    return 0;
}

/* A code says what the worker does next, so the guest may give only those that it has cause for. */
static int take_exit(struct progress *progress, const struct frame *frame, struct error *err)
{
    AUTO_MESSAGE struct message message = { 0 };
    if (message_decode(frame->content, &message) < 0)
        return tunnel_fail_as_forged(err);
    enum error_code code = message.exited.error.code;
    if (message.type != MESSAGE_EXITED ||
        (code != ERR_NONE && code != ERR_COMMAND_NOT_FOUND && code != ERR_STAGING_FAILED &&
         code != ERR_OUT_OF_MEMORY && code != ERR_ISOLATION_UNAVAILABLE))
        return tunnel_fail_as_forged(err);
    progress->relay->exit = message.exited;
    progress->has_exited = true;
    return 0;
}

static int take_frame(struct progress *progress, const struct frame *frame, struct error *err)
{
    struct guest_usage usage;
    int64_t taken;
    if (frame->type == FRAME_OUTPUT || frame->type == FRAME_ERRORS)
        return take_output(&progress->outlets[frame->type == FRAME_ERRORS], frame->content, err);
    if (frame->type == FRAME_EXITED)
        return take_exit(progress, frame, err);
    if (frame->type == FRAME_TAKEN && frame_read(frame, &taken, sizeof taken) &&
        (uint64_t)taken <= progress->input_underway) {
        progress->input_underway -= (size_t)taken;
        return 0;
    }
    bool is_measure = frame->type == FRAME_MEASURED && progress->measure_deadline_ms > 0;
    if ((frame->type != FRAME_USAGE && !is_measure) || !frame_read(frame, &usage, sizeof usage) ||
        usage.cpu_us < 0 || usage.cpu_us > INT64_MAX / 2 || usage.peak_memory_bytes < 0 ||
        usage.oom_kills < 0)
        return tunnel_fail_as_forged(err);
    *(is_measure ? &progress->measured : &progress->relay->usage) = usage;
    progress->is_measured |= is_measure;
    return 0;
}

static int take_frames(struct progress *progress, struct error *err)
{
    struct buffer *incoming = &progress->relay->tunnel->incoming;
    struct frame frame;
    int status = 0;
    while (!progress->has_exited && (status = frame_peek(incoming, &frame)) > 0) {
        if (take_frame(progress, &frame, err) < 0)
            return -1;
        frame_drop(incoming, &frame);
    }
    return status < 0 ? tunnel_fail_as_forged(err) : 0;
}

static int pass_input(struct progress *progress, struct error *err)
{
    char chunk[FRAME_CHUNK_BYTES];
    ssize_t size = read(progress->input_fd, chunk, sizeof chunk);
    if (size < 0)
        return errno == EAGAIN ? 0 : error_errno(err, ERR_SYSTEM, "read a step's input");
    frame_add(&progress->relay->tunnel->outgoing, FRAME_INPUT, chunk, (size_t)size);
    progress->input_underway += (size_t)size;
    if (size == 0)
        progress->input_fd = -1;
    return 0;
}

static int pass_output(struct outlet *outlet, struct error *err)
{
    ssize_t size = write(outlet->fd, outlet->pending.data, outlet->pending.size);
    if (size < 0 && errno != EPIPE)
        return errno == EAGAIN ? 0 : error_errno(err, ERR_SYSTEM, "keep a step's output");
    buffer_drop_front(&outlet->pending, size < 0 ? outlet->pending.size : (size_t)size);
    if (size < 0)
        outlet->fd = -1;
    return 0;
}

static int pass_signals(struct progress *progress, struct error *err)
{
    struct relay *relay = progress->relay;
    struct worker_link *worker = relay->worker;
    if (worker->is_gone || worker->is_closed || (relay->is_ours && worker->is_killed))
        return error_set(err, ERR_CANCELLED, "the run was stopped");
    if (relay->is_ours)
        return 0;
    if (worker->is_killed && !progress->is_killed) {
        int64_t soon_ms = clock_monotonic_ms() + RELAY_GRACE_MS;
        progress->deadline_ms = soon_ms < progress->deadline_ms ? soon_ms : progress->deadline_ms;
        progress->is_killed = true;
    }
    for (; worker->signals; worker->signals &= worker->signals - 1) {
        const struct message signal = { .type = MESSAGE_SIGNAL,
                                        .signal = __builtin_ctzll(worker->signals) + 1 };
        if (tunnel_add_message(relay->tunnel, FRAME_MESSAGE, &signal, err) < 0)
            return -1;
    }
    const struct message resize = { .type = MESSAGE_RESIZE, .resize = worker->window };
    worker->window.rows = 0;
    return resize.resize.rows > 0 ? tunnel_add_message(relay->tunnel, FRAME_MESSAGE, &resize, err)
                                  : 0;
}

static bool has_pending(const struct progress *progress)
{
    return progress->outlets[0].pending.size > 0 || progress->outlets[1].pending.size > 0;
}

static void ask_for_measure(struct progress *progress)
{
    struct relay *relay = progress->relay;
    if (!relay->before_measure || !relay->worker->wants_measure)
        return;
    relay->worker->wants_measure = false;
    relay->before_measure(relay);
    frame_add(&relay->tunnel->outgoing, FRAME_MEASURE, NULL, 0);
    progress->measure_deadline_ms = clock_monotonic_ms() + RELAY_MEASURE_MS;
}

static void pass_measure(struct progress *progress)
{
    if (!progress->is_measured || has_pending(progress))
        return;
    progress->is_measured = false;
    progress->measure_deadline_ms = 0;
    progress->relay->on_measured(progress->relay, &progress->measured);
}

static int carry(struct progress *progress, struct error *err)
{
    struct relay *relay = progress->relay;
    int64_t deadline_ms = progress->deadline_ms;
    if (progress->measure_deadline_ms > 0 && progress->measure_deadline_ms < deadline_ms)
        deadline_ms = progress->measure_deadline_ms;
    int64_t left_ms = deadline_ms - clock_monotonic_ms();
    if (left_ms <= 0)
        return error_set(err, progress->is_killed ? ERR_CANCELLED : ERR_TIMEOUT,
                         "the container did not end a step in time");
    /* What a container only claims to have taken must not pile up here. */
    bool has_room = progress->input_underway < FRAME_WINDOW_BYTES &&
                    relay->tunnel->outgoing.size < FRAME_CHUNK_BYTES;
    struct pollfd events[] = {
        { progress->outlets[0].pending.size > 0 ? progress->outlets[0].fd : -1, POLLOUT, 0 },
        { progress->outlets[1].pending.size > 0 ? progress->outlets[1].fd : -1, POLLOUT, 0 },
        { has_room && !progress->has_exited ? progress->input_fd : -1, POLLIN, 0 },
        { relay->worker->socket_fd, POLLIN, 0 },
        tunnel_watch(relay->tunnel, !has_pending(progress)),
    };
    poll(events, ARRAY_LENGTH(events), left_ms < INT_MAX ? (int)left_ms : INT_MAX);
    for (size_t i = 0; i < ARRAY_LENGTH(progress->outlets); i++)
        if (events[i].revents && pass_output(&progress->outlets[i], err) < 0)
            return -1;
    if (events[3].revents)
        worker_link_read(relay->worker, 0);
    pass_measure(progress);
    ask_for_measure(progress);
    if ((events[2].revents && pass_input(progress, err) < 0) || pass_signals(progress, err) < 0 ||
        tunnel_pump(relay->tunnel, &events[4], err) < 0 || take_frames(progress, err) < 0)
        return -1;
    pass_measure(progress);
    return 0;
}

int relay_run(struct relay *relay, struct error *err)
{
    /* The guest stays until it is told to end, so that it can still send what the step printed. */
    struct message spawn = *relay->spawn;
    spawn.spawn.is_last = false;
    DONE(progress_done)
    struct progress progress = {
        relay,
        .input_fd = spawn.fds[STDIN_FILENO],
        .outlets = { outlet_of(spawn.fds[STDOUT_FILENO], spawn.spawn.output_bytes),
                     outlet_of(spawn.fds[STDERR_FILENO], spawn.spawn.output_bytes) },
        .deadline_ms = clock_monotonic_ms() + spawn.spawn.timeout_ms + RELAY_GRACE_MS,
    };
    for (size_t i = 0; i < STREAM_COUNT; i++)
        if (fcntl(spawn.fds[i], F_SETFL, fcntl(spawn.fds[i], F_GETFL) | O_NONBLOCK) < 0)
            return error_errno(err, ERR_SYSTEM, "use a step's streams");
    if (tunnel_add_message(relay->tunnel, FRAME_SPAWN, &spawn, err) < 0 ||
        pass_signals(&progress, err) < 0)
        return -1;
    while (!progress.has_exited || has_pending(&progress))
        if (carry(&progress, err) < 0)
            return -1;
    return 0;
}
