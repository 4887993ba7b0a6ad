/* Whether the host's cores have work waiting for them at this moment. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zeroed, or where /proc/loadavg is hidden, it never sees a queue. */
struct load {
    int fd;
    int64_t cores;
};

void load_init(struct load *load);
void load_done(struct load *load);

/* Whether more threads than cores would be runnable without the caller. */
bool load_has_queue(const struct load *load);
