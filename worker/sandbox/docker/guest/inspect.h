/* What the guest can find out about its container. */
#pragma once

#include "worker/sandbox/docker/frame.h"

/* A struct mount_status for each of the paths, which are ended by NUL. */
struct buffer inspect_paths(struct slice paths);

/* Its kills and refusals are those of the container's whole life, and 0 where it cannot see its
 * cgroup. */
struct guest_usage inspect_usage(void);
