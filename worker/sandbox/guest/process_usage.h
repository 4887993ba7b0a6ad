/* What a resident's processes have used, from one reading to the next. Init reads it for each call,
 * so while no process has come or gone a reading takes only a few system calls. */
#pragma once

#include <stdint.h>

#include "worker/sandbox/guest/processes.h"

/* Zeroed, it has never been read. */
struct process_usage {
    bool is_open;
    int newest_fd;      /* Tells the id of the newest process or thread. */
    int64_t newest_pid; /* As it was when `processes` were listed. */
    struct processes processes;
    int64_t reaped_us; /* Of all processes that had been waited for by then. */
    int64_t cpu_us;    /* Of all processes, at the last reading. */
};

/* The CPU time of the caller's descendants since the last call. `proc_fd` is a /proc that hides no
 * process. The kernel counts in ticks what those that have ended took, unless the caller was their
 * parent. */
int64_t process_usage_take_cpu_us(struct process_usage *usage, int proc_fd);
/* For when no cgroup can tell: the most memory that any one of the processes that
 * process_usage_take_cpu_us() has just found has held since the last call. */
int64_t process_usage_take_peak_bytes(const struct process_usage *usage, int proc_fd);
void process_usage_done(struct process_usage *usage);
