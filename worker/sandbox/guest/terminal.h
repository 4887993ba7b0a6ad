/* A step's pseudo-terminal. It lies in the sandbox, and init carries bytes between it and the
 * step's pipes, so that no backend and no worker needs to know of it. Nothing here blocks for long.
 */
#pragma once

#include "worker/sandbox/guest/stream_copy.h"
#include "worker/sandbox/protocol.h"

#define TERMINAL_EVENT_COUNT 2

struct terminal {
    int master_fd; /* -1 if the step has no terminal. */
    int slave_fd;
    struct stream_copy typed, shown;
    int64_t ends_again_ms; /* 0 until its input has ended. */
};

#define TERMINAL_NONE ((struct terminal){ -1, -1, .typed.from_fd = -1, .shown.from_fd = -1 })

/* Borrows the step's streams. Leaves the cause in errno. */
int terminal_open(struct terminal *terminal, const int streams[STREAM_COUNT],
                  const struct terminal_size *window);
void terminal_resize(const struct terminal *terminal, const struct terminal_size *window);

/* terminal_watch() fills in what to poll for, and gives the longest wait in milliseconds.
 * terminal_relay() acts on the result. */
int terminal_watch(const struct terminal *terminal, struct pollfd events[TERMINAL_EVENT_COUNT]);
void terminal_relay(struct terminal *terminal, const struct pollfd events[TERMINAL_EVENT_COUNT]);

/* Once the step's processes are gone: passes on what they have left in it. */
void terminal_close(struct terminal *terminal);
