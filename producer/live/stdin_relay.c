#include "producer/live/stdin_relay.h"

#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "producer/live/terminal.h"
#include "shared/base/file.h"

#define AHEAD_BYTES MIB
#define LEAVING_KEY 0x1D

int stdin_relay_read(struct stdin_relay *input, int timeout_ms, struct error *err)
{
    bool listens = !input->is_at_end && input->unsent.size < AHEAD_BYTES && !terminal_is_anothers();
    if (poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, listens, timeout_ms) <= 0)
        return 0;
    size_t before = input->unsent.size;
    ssize_t size = fd_read_some(STDIN_FILENO, AHEAD_BYTES, &input->unsent);
    /* EIO is a terminal that has hung up, and EBADF what nohup leaves. */
    if (size < 0 && errno != EIO && errno != EBADF)
        return errno == EAGAIN ? 0 : error_errno(err, ERR_SYSTEM, "read standard input");
    input->is_at_end = size <= 0;

    const char *key = size > 0 && terminal_is_raw()
                          ? memchr(input->unsent.data + before, LEAVING_KEY, (size_t)size)
                          : NULL;
    if (key) {
        buffer_truncate(&input->unsent, (size_t)(key - input->unsent.data));
        input->wants_to_leave = true;
    }
    return 1;
}

int stdin_relay_send(struct stdin_relay *input, struct feed *feed, struct error *err)
{
    int taken = 1;
    size_t sent = 0;
    while (sent < input->unsent.size && taken > 0) {
        struct slice chunk = slice_from(buffer_slice(&input->unsent), sent);
        chunk.size = chunk.size < LIVE_CHUNK_BYTES ? chunk.size : LIVE_CHUNK_BYTES;
        taken = feed_type(feed, chunk, err);
        sent += taken > 0 ? chunk.size : 0;
    }
    buffer_drop_front(&input->unsent, sent);
    if (taken > 0 && input->is_at_end && !input->has_finished) {
        taken = input->keeps_open ? 1 : feed_close_input(feed, err);
        input->has_finished = taken > 0;
    }
    return taken < 0 ? -1 : 0;
}
