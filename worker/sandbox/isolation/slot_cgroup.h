/* The cgroup in which a slot's runs take turns. Every error is ERR_ISOLATION_UNAVAILABLE.
 *
 * Memory stays charged to a cgroup after its processes are gone: the files that they read, above
 * all. That would count towards the next run's limit and peak, yet making and removing a cgroup is
 * the dearest part of a sandbox. So the hierarchy with the memory controller is kept only while it
 * is as good as new, and the others always are. */
#pragma once

#include "worker/sandbox/isolation/cgroup.h"
#include "worker/sandbox/protocol.h"

enum gauge {
    GAUGE_HELD,
    GAUGE_PEAK,
    GAUGE_EVENTS,
    GAUGE_COUNT
};

struct slot_cgroup {
    const struct cgroups *cgroups;
    char name[24];
    char *paths[CONTROLLER_COUNT];
    int fds[CONTROLLER_COUNT];
    int join_fds[CONTROLLER_COUNT]; /* A process joins by writing "0" to each that is open. */
    int gauge_fds[GAUGE_COUNT];
    int64_t limits[CONTROLLER_COUNT]; /* As they are set; 0 where that is not known. */
    bool has_killed;                  /* The kernel cannot reset its count of OOM kills. */
    int refusals_fd;                  /* Counts the forks that the limit on processes refused. */
    int64_t refusals;                 /* The number of refused forks when the last run ended. */
    int shortages_fd; /* On v1: an eventfd for when a cgroup above runs out of memory. */
};

/* Makes the cgroup. Nothing frees `slot`, which lasts as long as the keeper. */
int slot_cgroup_init(struct slot_cgroup *slot, const struct cgroups *cgroups, struct error *err);
int slot_cgroup_begin(struct slot_cgroup *slot, const struct sandbox_spec *spec, struct error *err);
/* Counts a process with a single thread against the run's limits. */
int slot_cgroup_add(const struct slot_cgroup *slot, pid_t pid, struct error *err);
/* After a begin that succeeded, once the run's processes are gone: notes its peak, its OOM kills,
 * and the limits that it met. */
void slot_cgroup_end(struct slot_cgroup *slot, struct sandbox_end *end);
/* The same while they go on, after which the peak starts anew from what the cgroup holds. Returns
 * false if the peak cannot: without a cgroup, and on v2 before Linux 6.12. */
bool slot_cgroup_measure(struct slot_cgroup *slot, struct sandbox_end *used);

/* Whether a cgroup that is still charged `held_bytes` may be reused for a run with this limit. */
bool slot_cgroup_is_clean(int64_t held_bytes, int64_t limit_bytes);
