/* What a helper's slots share: locks, and a list of the engines that they have used. It is a file
 * in memory, so a lock ends with the process that holds it. */
#pragma once

#include "worker/sandbox/docker/worker_link.h"

/* Leaves the cause in errno. */
int lock_file_open(void);

/* Each of these waits, and fails with ERR_CANCELLED if the run is stopped meanwhile. */
int lock_file_take_name(int locks_fd, const char *name, struct worker_link *worker,
                        struct error *err);
int lock_file_take_place(int locks_fd, int64_t places, struct worker_link *worker,
                         struct error *err);
/* For making volumes, and noting engines. */
int lock_file_take_volumes(int locks_fd, struct worker_link *worker, struct error *err);

void lock_file_release_volumes(int locks_fd);
void lock_file_release_all(int locks_fd);

void lock_file_note_engine(int locks_fd, const char *url);
void lock_file_list_engines(int locks_fd, struct strings *urls);
