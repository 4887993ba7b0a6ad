/* Bytes on their way from one non-blocking descriptor to another. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>

struct stream_copy {
    int from_fd, to_fd; /* Borrowed. `from_fd` becomes -1 at its end. */
    char bytes[4096];
    size_t start, end;
};

/* What to poll for before the next move. */
struct pollfd stream_copy_watch(const struct stream_copy *copy);
/* Returns whether the source has just ended. What nobody takes any more is dropped. */
bool stream_copy_move(struct stream_copy *copy);
/* Passes on what the source holds now, without waiting for writers that still have it open. */
void stream_copy_flush(struct stream_copy *copy);
