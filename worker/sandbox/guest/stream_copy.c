#include "worker/sandbox/guest/stream_copy.h"

#include <errno.h>
#include <unistd.h>

#include "shared/base/buffer.h"

#define READER_PATIENCE_MS 5000
/* A step may have grown its pipe to the system's usual limit. */
#define FULL_PIPE_BYTES MIB

static bool has_bytes(const struct stream_copy *copy)
{
    return copy->start < copy->end;
}

struct pollfd stream_copy_watch(const struct stream_copy *copy)
{
    return has_bytes(copy) ? (struct pollfd){ copy->to_fd, POLLOUT, 0 }
                           : (struct pollfd){ copy->from_fd, POLLIN, 0 };
}

bool stream_copy_move(struct stream_copy *copy)
{
    if (!has_bytes(copy)) {
        ssize_t size = read(copy->from_fd, copy->bytes, sizeof copy->bytes);
        if (size == 0 || (size < 0 && errno != EAGAIN)) {
            copy->from_fd = -1;
            return true;
        }
        copy->start = 0;
        copy->end = size > 0 ? (size_t)size : 0;
    }
    ssize_t size = write(copy->to_fd, copy->bytes + copy->start, copy->end - copy->start);
    if (size >= 0)
        copy->start += (size_t)size;
    else if (errno != EAGAIN)
        copy->start = copy->end;
    return false;
}

void stream_copy_flush(struct stream_copy *copy)
{
    for (size_t taken = 0; has_bytes(copy) || (copy->from_fd >= 0 && taken < FULL_PIPE_BYTES);) {
        struct pollfd event = stream_copy_watch(copy);
        bool reads = !has_bytes(copy);
        if ((!reads && poll(&event, 1, READER_PATIENCE_MS) <= 0) || stream_copy_move(copy) ||
            copy->end == 0)
            return;
        taken += reads ? copy->end : 0;
    }
}
