/* The locks that a helper's slots share, and the list of the engines that they have used. Both are
 * in a file in memory, so a lock ends with the process that holds it. */
#pragma once

#include "worker/sandbox/docker/worker_link.h"

/* Leaves the cause in errno. */
int lock_file_open(void);

/* These lock a container's name, one of the --max-containers places, or the volumes. Each waits,
 * and fails with ERR_CANCELLED if the run is stopped meanwhile. */
int lock_file_take_name(int locks_fd, const char *name, struct worker_link *worker,
                        struct error *err);
int lock_file_take_place(int locks_fd, int64_t places, struct worker_link *worker,
                         struct error *err);
/* This lock also guards the list of engines. */
int lock_file_take_volumes(int locks_fd, struct worker_link *worker, struct error *err);

void lock_file_release_place(int locks_fd);
void lock_file_release_volumes(int locks_fd);
void lock_file_release_all(int locks_fd);

void lock_file_note_engine(int locks_fd, const char *url);
void lock_file_list_engines(int locks_fd, struct strings *urls);
