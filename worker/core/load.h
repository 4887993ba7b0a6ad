/* Whether the host's cores have had work waiting for them of late. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A queue under full load is often gone for an instant. */
#define LOAD_MEMORY_MS 10

/* Zeroed, or where /proc/loadavg is hidden, it never sees a queue. */
struct load {
    int fd;
    int64_t cores;
    int64_t queued_until_ms;
};

void load_init(struct load *load);
void load_done(struct load *load);

/* Whether more threads than cores would be runnable without the caller, or were just now. */
bool load_has_queue(struct load *load, int64_t now_ms);
