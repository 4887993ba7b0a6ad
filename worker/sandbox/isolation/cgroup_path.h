/* Finding a process's own cgroup, from the text of /proc/self/cgroup and /proc/self/mountinfo. */
#pragma once

#include "shared/base/buffer.h"
#include "shared/base/error.h"

/* Reads those two files. */
int cgroup_read_own(struct buffer *memberships, struct buffer *mounts, struct error *err);

/* The folder of the v1 hierarchy that has `controller`, or of the v2 hierarchy for "". NULL if
 * there is none, or if it is not mounted. */
char *cgroup_own_path(const char *memberships, const char *mounts, const char *controller);

/* Whether its v2 cgroup is the top of all that it sees, as in a container. */
bool cgroup_is_top(const char *memberships);
