/* Writes a run's bytes to a descriptor. They go out unchanged, unless the descriptor is a terminal:
 * then control characters are escaped, so that the run cannot steer it. */
#pragma once

#include "shared/base/buffer.h"

struct fd_writer {
    int fd;
    bool escapes;
    struct buffer rest; /* The start of a character whose end is yet to come. */
};

struct fd_writer fd_writer_new(int fd);
/* Blocks, and leaves the cause of a failure in errno. */
int fd_writer_write(struct fd_writer *writer, struct slice bytes);
/* Writes what is left. */
void fd_writer_done(struct fd_writer *writer);
