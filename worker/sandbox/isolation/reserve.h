/* The memory that all runs together must leave to the worker, and to the rest of the host.
 *
 * To be the kernel's first victims is not enough. A run's files are in memory, and outlast its
 * killed processes for a moment. If the cgroup that the runs share with the worker is full then,
 * the worker is the only victim left. So the runs' own cgroup has a lower limit, and fills first.
 */
#pragma once

#include <stdint.h>

#include "worker/sandbox/isolation/cgroup.h"

/* The memory that all runs together may use, where they share `limit_bytes` with the worker. */
int64_t reserve_share_of_runs(int64_t limit_bytes);
/* The same where they share a whole host of `host_bytes`. */
int64_t reserve_share_of_host(int64_t host_bytes);
/* What the limits of all runs may add up to: the lower of those two shares, of which the first
 * keeps a margin. The texts of /proc/self/cgroup and /proc/self/mountinfo lead to the cgroup. */
int64_t reserve_share_in_cgroup(const char *memberships, const char *mounts, int64_t host_bytes);
/* The same for the caller's own cgroup and host. */
int64_t reserve_share_here(void);

/* Does nothing unless the launcher's cgroup, or one above it, limits memory. Leaves the cause of a
 * failure in errno. */
int reserve_keep(const struct cgroups *cgroups);
