/* How the worker starts or finds its backend: the launcher, a sidecar or the helper for Docker.
 * Also the settings that the worker and the backend must read alike. */
#pragma once

#include <sys/types.h>

#include "shared/settings/settings.h"
#include "worker/sandbox/protocol.h"

/* Zeroed, it is not started. */
struct backend {
    pid_t pid;
    int control_fd;
    int grants_fd;      /* For the reader. Only with a `pid`, and until backend_seal(). */
    int64_t room_bytes; /* The memory that it has for all runs together. */
    bool is_sidecar;    /* A sidecar has no pid here, and does not remove the worker's store. */
};

/* A process that gets nothing of the worker's but these and its stderr. */
struct child {
    const char *path;
    char **argv, **environment;
    const int *fds; /* They become its descriptors from 3 on. */
    size_t fd_count;
};

int backend_make_pair(int *ret_one, int *ret_other, struct error *err);
/* Leaves the cause of a failure in errno. It fails if one of the descriptors is -1. */
int backend_spawn(const struct child *child, pid_t *ret_pid);

/* Starts this program again as `COMMAND ARGUMENTS`, with no variable and so no credential, and
 * blocks until it is ready. Call this before any thread exists. */
int backend_start(const char *command, const struct strings *arguments, struct backend *backend,
                  struct error *err);

/* Uses the sidecar that listens on `path` instead, and blocks until it is ready. Fails with
 * ERR_UNREACHABLE if there is none. */
int backend_connect(const char *path, const struct hello *hello, struct backend *backend,
                    struct error *err);

/* Gives up the means to change the backend's grants. Call it before giving up root. */
void backend_seal(struct backend *backend);

/* The values of --strictness and --python. Only the folder of the interpreter is resolved, as
 * Python finds its virtual environment by the interpreter's own path. The caller frees the path. */
enum strictness backend_strictness(const struct settings *settings);
char *backend_python(const struct settings *settings);

/* For --slots and --warm-python, whose defaults depend on the number of cores. */
size_t backend_count_of(const struct settings *settings, enum setting_id id);

/* Blocks until the launcher has cleaned up, which it does once every slot's socket is closed. */
void backend_done(struct backend *backend);
