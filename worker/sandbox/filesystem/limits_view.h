/* Shows a run its limits where runtimes look for them: its cgroup, read-only, in /sys/fs/cgroup,
 * and its cores in /sys/devices/system/cpu. Each function leaves the cause in errno.
 *
 * Every command also gets a cgroup namespace, in which its cgroup is the top one. */
#pragma once

#include "worker/sandbox/isolation/slot_cgroup.h"

/* Adds what never changes to the root tree that is the working directory. */
int limits_view_add(const struct slot_cgroup *slot);
/* Before a run: sets the number of cores in the root tree whose top is `root_fd`. */
int limits_view_set_cores(int root_fd, int64_t cores);

/* The hierarchy with the memory controller may be made anew for any run, so each mounts it. The
 * first call comes before init leaves the keeper's mount namespace, and the second after. */
int limits_view_open(const struct slot_cgroup *slot, int *ret_fd);
int limits_view_attach(const struct slot_cgroup *slot, int fd);
