/* Passes a run's bytes on to standard output or standard error: exactly, unless that is a terminal,
 * which they must not steer. */
#pragma once

#include "shared/base/buffer.h"

struct outlet {
    int fd;
    bool escapes;
    struct buffer rest; /* The start of a character whose end is yet to come. */
};

struct outlet outlet_new(int fd);
/* Blocks, and leaves the cause of a failure in errno. */
int outlet_write(struct outlet *outlet, struct slice bytes);
/* Writes what is left. */
void outlet_done(struct outlet *outlet);
