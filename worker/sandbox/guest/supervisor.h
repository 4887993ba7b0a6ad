/* One step in a sandbox that plans join. The step's supervisor is a process of its own, and the
 * subreaper of all that the step starts, so it can tell those processes from the sandbox's others.
 *
 * A command prints into pipes of the supervisor's, or into its terminal. If processes that outlast
 * the step still have those, the supervisor stays to drop what they print, and keeps nothing else.
 */
#pragma once

#include "worker/sandbox/guest/guest.h"

struct step_usage {
    int64_t cpu_us, peak_memory_bytes; /* Of the step's processes that have ended. */
    int64_t is_last;                   /* The plan is over. */
};

/* Starts a supervisor, which answers the next SPAWN on init's socket. It closes `unwanted_fd`
 * unless that is -1. Gives a descriptor for supervisor_await(), or -1 with errno. */
int supervisor_start(const struct init *init, int unwanted_fd);
/* Blocks until the supervisor is done with the socket. Fails if it has died instead. */
int supervisor_await(int report_fd, struct step_usage *ret_usage);
