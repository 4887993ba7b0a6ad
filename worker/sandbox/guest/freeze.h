/* Keeps the processes of all steps from running while a sandbox's files are read or written.
 *
 * It uses signals, which work alike with either version of cgroups, with none, and in a container.
 * A process in v1's freezer could not even be killed, and so would outlast a worker that died.
 * Parents are stopped before their children and go on after them, so a shell never sees its job
 * stopped. A process that was stopped already stays so. */
#pragma once

#include "shared/base/buffer.h"
#include "shared/base/error.h"
#include "worker/sandbox/guest/processes.h"

struct freeze {
    int proc_fd;           /* As in processes.h. */
    struct buffer stopped; /* The pid_t of each process that it has stopped, in that order. */
    struct processes found;
};

/* Blocks until nothing runs. The caller sees that no step starts until the thaw, but for its own.
 * Call freeze_thaw() even after a failure. */
int freeze_begin(struct freeze *freeze, struct error *err);
/* Once the caller's own step has ended: fails if a process has been woken meanwhile, as by a timer
 * that sends SIGCONT. */
int freeze_confirm(const struct freeze *freeze, struct error *err);
void freeze_thaw(struct freeze *freeze);
