/* The launcher or the helper for Docker, as the worker starts or finds it. */
#pragma once

#include <sys/types.h>

#include "shared/settings/settings.h"
#include "worker/sandbox/protocol.h"

/* Zeroed, it is not started. */
struct backend {
    pid_t pid;
    int control_fd;
    bool is_sidecar; /* Then it has no pid, and leaves the store for the worker to remove. */
};

/* Runs this program afresh as `COMMAND ARGUMENTS`, so that it inherits no credential, and blocks
 * until it is ready. Call it before any thread exists. */
int backend_start(const char *command, const struct strings *arguments, struct backend *backend,
                  struct error *err);

/* Uses the sidecar that listens on `path` instead, and blocks until it is ready. Fails with
 * ERR_UNREACHABLE if there is none. */
int backend_connect(const char *path, const struct hello *hello, struct backend *backend,
                    struct error *err);

/* What both ends make of --strictness and --python. Of the latter only the folder is resolved, as a
 * virtual environment is known by the path of its interpreter; the caller frees it. */
enum strictness backend_strictness(const struct settings *settings);
char *backend_python(const struct settings *settings);

/* For --slots and --warm-python, which go by the cores unless they are given. */
size_t backend_count_of(const struct settings *settings, enum setting_id id);

/* Blocks until the launcher has cleaned up, which it does once every slot's socket is closed. */
void backend_done(struct backend *backend);
