/* The main loop that the launcher and the docker helper share: take the worker's control socket,
 * and fork a process for each slot that the worker connects. */
#pragma once

#include <stdbool.h>

#include "shared/base/error.h"
#include "worker/sandbox/grants.h"

/* Blocks every signal, lets the kernel reap children, and names the process. */
void dispatcher_reset_process(const char *name);
void dispatcher_await_children(void);

/* Whether a worker has started this process, with its control socket. */
bool dispatcher_has_worker(void);
/* Locks the worker's store, so that no other worker removes it as abandoned, and gives the lock's
 * descriptor. Also changes the working directory to /. */
int dispatcher_hold_trees(const char *trees_path, struct error *err);

/* Returns true in a new child, which dies with the caller. Logs a failure to start `what`. */
bool dispatcher_fork(const char *what);

/* Makes dispatcher_serve() replace `grants`, whenever the worker adopts those of a reload. Call it
 * before anything is opened. A sidecar does not call it, so its grants never change. */
void dispatcher_follow_reloads(struct grants *grants);

/* Serves a slot's socket, and does not return. */
typedef void slot_server(const void *context, int socket_fd);
/* Forks a process that calls `serve`, and that dies with the caller. */
void dispatcher_start_slot(slot_server *serve, const void *context, int socket_fd);
/* Starts a slot for each CONNECT, until the worker and all slots are gone. */
void dispatcher_serve(slot_server *serve, const void *context);
