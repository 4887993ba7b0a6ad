/* Prepares a v2 cgroup to have child cgroups with limits. A cgroup that passes controllers down may
 * hold no process, so its processes move to a leaf, where its own limits still apply. */
#pragma once

#include <sys/types.h>

#include "shared/base/error.h"

/* `own` is the caller's cgroup. Only the caller and `worker`, which may be 0, are moved, unless the
 * cgroup `is_top`: all that is in a container belongs to whoever starts a worker there. Gives the
 * folder to make cgroups in, which is the leaf's parent for a caller that starts in the leaf. Fails
 * with ERR_ISOLATION_UNAVAILABLE, and then has moved nobody. */
int delegation_take(const char *own, bool is_top, pid_t worker, char **ret_path, struct error *err);

/* Hands memory, cpu and pids down to a cgroup's children. Leaves the cause in errno. */
int delegation_enable(int cgroup_fd);
