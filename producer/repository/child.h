/* Running another program to its end, without a shell. */
#pragma once

#include "shared/base/buffer.h"
#include "shared/base/error.h"
#include "shared/base/strings.h"

struct child {
    const struct strings *argv;
    const struct strings *environment;
    struct slice input;
    size_t output_limit;
};

/* Adds those of our own variables, named between spaces, that are set. */
void child_inherit(struct strings *environment, const char *names);

/* Blocks. Unless the program exits with 0, fails with what it wrote to standard error. `ret_output`
 * may be NULL. */
int child_run(const struct child *child, struct buffer *ret_output, struct error *err);
