/* The worker's end of worker/sandbox/reader_protocol.h. */
#pragma once

#include "shared/settings/command.h"
#include "worker/sandbox/backend.h"

/* Zeroed, it is not started, and the worker reads its config itself. */
struct reader {
    pid_t pid;
    int fd;
};

/* Starts the reader, unless the worker has a sidecar and no root to give up, and so needs none.
 * Call it before giving up root, and before any thread exists. */
int reader_start(const struct settings *settings, const struct backend *backend,
                 struct reader *reader, struct error *err);
/* Gives the descriptor of a new snapshot. After a success, a backend that is no sidecar has been
 * offered grants, and sandboxes_settle_grants() must follow once. Blocks. */
int reader_ask(const struct reader *reader, const struct settings *settings, int *ret_fd,
               struct error *err);
/* Makes reader_ask() fail on another thread, now and later. */
void reader_interrupt(const struct reader *reader);
void reader_done(struct reader *reader);

/* It is hidden, and only the reader starts it. */
extern const struct command read_config_command;
