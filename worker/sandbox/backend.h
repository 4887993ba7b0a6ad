/* The launcher, as the worker starts and ends it. */
#pragma once

#include <sys/types.h>

#include "shared/base/error.h"
#include "shared/base/strings.h"

/* Zeroed, it is not started. */
struct backend {
    pid_t pid;
    int control_fd;
};

/* Runs this program afresh as `launcher ARGUMENTS`, so that it inherits no credential, and blocks
 * until it is ready. Call it before any thread exists. */
int backend_start(const struct strings *arguments, struct backend *backend, struct error *err);

/* Blocks until the launcher has cleaned up, which it does once every slot's socket is closed. */
void backend_done(struct backend *backend);
