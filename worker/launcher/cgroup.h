/* Limits on memory, CPU and processes, in cgroup v2 or v1. All that is made here lies beneath the
 * launcher's own cgroup. Every error is ERR_ISOLATION_UNAVAILABLE. */
#pragma once

#include "worker/launcher/scratch.h"
#include "worker/sandbox/protocol.h"

enum controller {
    CONTROLLER_MEMORY,
    CONTROLLER_CPU,
    CONTROLLER_PIDS,
    CONTROLLER_COUNT
};

/* The launcher's. Zeroed, it has none. */
struct cgroups {
    size_t hierarchies; /* 1 for v2, and one a controller for v1. */
    int own_fds[CONTROLLER_COUNT];
    struct scratch bases[CONTROLLER_COUNT];
};

/* A slot's. The hierarchy with the memory controller is made anew for each run, as a used one would
 * pass on its peak and its cache. The others are kept. */
struct slot_cgroup {
    const struct cgroups *cgroups;
    char name[24];
    int fds[CONTROLLER_COUNT];
    int join_fds[CONTROLLER_COUNT]; /* A process joins by writing "0" to each that is open. */
    int64_t cpu_us_per_second;
    int64_t processes;
};

/* On v2 this may move the caller into a leaf, and `worker` with it unless that is 0. */
int cgroups_open(struct cgroups *cgroups, pid_t worker, struct error *err);
void cgroups_remove(struct cgroups *cgroups);

void slot_cgroup_init(struct slot_cgroup *slot, const struct cgroups *cgroups);
int slot_cgroup_begin(struct slot_cgroup *slot, const struct sandbox_spec *spec, struct error *err);
/* Counts a process with a single thread against the run's limits. */
int slot_cgroup_add(const struct slot_cgroup *slot, pid_t pid, struct error *err);
/* Once the run's processes are gone: notes its peak and its OOM kills. */
void slot_cgroup_end(struct slot_cgroup *slot, struct sandbox_end *end);
