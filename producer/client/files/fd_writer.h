/* Passes a run's bytes on to standard output or standard error: exactly, unless that is a terminal,
 * which they must not steer. */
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
