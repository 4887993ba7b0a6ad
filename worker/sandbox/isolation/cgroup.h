/* Where runs get their limits on memory, CPU and processes, in cgroup v2 or v1. All that is made
 * here lies beneath the launcher's own cgroup. Every error is ERR_ISOLATION_UNAVAILABLE. */
#pragma once

#include "shared/base/error.h"
#include "shared/base/strings.h"
#include "worker/sandbox/scratch.h"

enum controller {
    CONTROLLER_MEMORY,
    CONTROLLER_CPU,
    CONTROLLER_PIDS,
    CONTROLLER_COUNT
};

extern const char *const controller_names[CONTROLLER_COUNT];

/* The launcher's cgroups, which hold those of its slots. Zeroed, there are none. */
struct cgroups {
    size_t hierarchies; /* 1 for v2, and one a controller for v1. */
    int own_fds[CONTROLLER_COUNT];
    struct scratch bases[CONTROLLER_COUNT];
    char *base_paths[CONTROLLER_COUNT];
    struct strings inherited; /* On v1: the launcher's cpuset and cpuacct, which runs stay in. */
};

/* On v2 this may move the caller into a leaf, and `worker` with it unless that is 0. */
int cgroups_open(struct cgroups *cgroups, pid_t worker, struct error *err);
void cgroups_remove(struct cgroups *cgroups);
