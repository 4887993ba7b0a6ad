/* What the launcher and the docker helper do alike: each takes a worker's control socket, and forks
 * a process for each slot. */
#pragma once

#include <stdbool.h>

#include "shared/base/error.h"

/* Blocks every signal, and has children reaped unseen. */
void dispatcher_reset_process(const char *name);
void dispatcher_await_children(void);

/* Whether a worker has started this process, with its control socket. */
bool dispatcher_has_worker(void);
/* Keeps other workers from sweeping the store away, and gives the descriptor that does. It also
 * leaves the working directory. */
int dispatcher_hold_trees(const char *trees_path, struct error *err);

/* It serves a slot's socket, and does not return. */
typedef void slot_server(const void *context, int socket_fd);
/* Forks one, which dies with the caller. */
void dispatcher_start_slot(slot_server *serve, const void *context, int socket_fd);
/* Does that for each CONNECT, until the worker and all slots are gone. */
void dispatcher_serve(slot_server *serve, const void *context);
