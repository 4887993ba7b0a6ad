/* Calls a function in a child process and waits for it, for work in namespaces from which the
 * caller could not come back. These functions leave the cause of a failure in errno. */
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

/* The child shares the caller's descriptors but not its memory. Fails if `work` returns a negative
 * number, with the errno that `work` left. */
int child_run_sharing_fds(int (*work)(const void *context), const void *context);

/* The child shares the caller's memory, as a child of vfork() does, which saves copying the page
 * tables for each run. `flags` are those of clone(). Gives the child's wait status.
 *
 * The caller has blocked every signal. The child must free what it allocates, and wipe any secret
 * on the heap; this function wipes the child's stack. */
int child_run_sharing_memory(int flags, int (*work)(void *context), void *context,
                             struct rusage *ret_usage);

/* Returns as fork() does, with a child that begins in the v2 cgroup `cgroup_fd`. `flags` are those
 * of clone(). The caller has a single thread. */
pid_t child_fork_into(int cgroup_fd, int flags);
