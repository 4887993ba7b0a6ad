#include "worker/sandbox/docker/tunnel.h"

#include <sys/socket.h>

#include "shared/base/clock.h"
#include "shared/base/file.h"
#include "shared/base/text.h"

#define COMPLAINT_BYTES_MAX 300

int tunnel_fail_as_forged(struct error *err)
{
    return error_set(err, ERR_SYSTEM, "the container has sent what its guest never would");
}

struct pollfd tunnel_watch(const struct tunnel *tunnel, bool wants_more)
{
    short events = (short)((wants_more ? POLLIN : 0) | (tunnel->outgoing.size > 0 ? POLLOUT : 0));
    return (struct pollfd){ events ? tunnel->fd : -1, events, 0 };
}

static int unwrap(struct tunnel *tunnel, struct error *err)
{
    struct frame frame;
    int status;
    while ((status = frame_peek(&tunnel->wrapped, &frame)) > 0) {
        if (frame.type == FRAME_OUTPUT)
            buffer_add_slice(&tunnel->incoming, frame.content);
        else
            buffer_add_slice(
                &tunnel->complaint,
                utf8_prefix(frame.content, COMPLAINT_BYTES_MAX - tunnel->complaint.size));
        frame_drop(&tunnel->wrapped, &frame);
    }
    return status < 0 ? tunnel_fail_as_forged(err) : 0;
}

int tunnel_pump(struct tunnel *tunnel, const struct pollfd *event, struct error *err)
{
    if (event->revents && tunnel->outgoing.size > 0) {
        ssize_t sent = send(tunnel->fd, tunnel->outgoing.data, tunnel->outgoing.size, MSG_NOSIGNAL);
        /* If nobody listens, what is left to read says why. */
        if (sent >= 0 || errno != EAGAIN)
            buffer_drop_front(&tunnel->outgoing, sent < 0 ? tunnel->outgoing.size : (size_t)sent);
    }
    if (!(event->events & POLLIN) || !(event->revents & ~POLLOUT))
        return 0;
    ssize_t size = fd_read_some(tunnel->fd, FRAME_CHUNK_BYTES, &tunnel->wrapped);
    if (size > 0 || (size < 0 && errno == EAGAIN))
        return unwrap(tunnel, err);
    struct slice cause = text_trim(buffer_slice(&tunnel->complaint));
    return error_set(err, ERR_SYSTEM, "the container has ended, or its engine has%s%.*s",
                     cause.size > 0 ? ": " : "", (int)cause.size, cause.data);
}

int tunnel_await(struct tunnel *tunnel, enum frame_type type, int64_t patience_ms,
                 struct buffer *ret_content, struct error *err)
{
    int64_t deadline_ms = clock_monotonic_ms() + patience_ms;
    struct frame frame;
    int status;
    while ((status = frame_peek(&tunnel->incoming, &frame)) == 0) {
        int64_t left_ms = deadline_ms - clock_monotonic_ms();
        struct pollfd event = tunnel_watch(tunnel, true);
        if (left_ms <= 0)
            return error_set(err, ERR_SYSTEM, "the container does not answer");
        poll(&event, 1, (int)left_ms);
        if (tunnel_pump(tunnel, &event, err) < 0)
            return -1;
    }
    if (status < 0 || frame.type != type) /* Docker prints here why it could not start the guest. */
        return error_set(err, ERR_SYSTEM, "the container says \"%.*s\" in place of its guest",
                         COMPLAINT_BYTES_MAX, buffer_text(&tunnel->incoming));
    buffer_add_slice(ret_content, frame.content);
    frame_drop(&tunnel->incoming, &frame);
    return 0;
}

int tunnel_add_message(struct tunnel *tunnel, enum frame_type type, const struct message *message,
                       struct error *err)
{
    struct slice bytes;
    if (message_encode(message, &bytes) < 0)
        return error_errno(err, ERR_SYSTEM, "pass a step on to the container");
    frame_add(&tunnel->outgoing, type, bytes.data, bytes.size);
    return 0;
}

void tunnel_close(struct tunnel *tunnel)
{
    frame_add(&tunnel->outgoing, FRAME_END, NULL, 0);
    if (tunnel->fd >= 0)
        send(tunnel->fd, tunnel->outgoing.data, tunnel->outgoing.size, MSG_NOSIGNAL);
    fd_close(&tunnel->fd);
    buffer_done(&tunnel->wrapped);
    buffer_done(&tunnel->incoming);
    buffer_done(&tunnel->outgoing);
    buffer_done(&tunnel->complaint);
}
