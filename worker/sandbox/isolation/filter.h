/* The two seccomp filters of a run. Loading a long filter costs more than the rest of a sandbox, so
 * a slot loads the allow-list once, and each step adds a short filter that takes away what only
 * setting the sandbox up needs. */
#pragma once

#include "shared/base/buffer.h"
#include "shared/base/error.h"

/* BPF programs. */
struct filters {
    struct buffer slot;
    struct buffer step;
};

int filters_compile(struct filters *filters, struct error *err);
void filters_done(struct filters *filters);

/* Allocates nothing, and leaves the cause in errno. */
int filter_load(const struct buffer *program);
