/* The processes of a sandbox, as its /proc shows them. `proc_fd` is a /proc that hides none. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct process {
    pid_t pid, parent, session; /* 0 stands for a process outside the sandbox. */
    int depth;                  /* How many ancestors it has in the sandbox. */
    bool is_ours;               /* Init, a guest or a supervisor, and no process of a step. */
    bool descends_from_caller;
};

/* Zeroed, it is empty. */
struct processes {
    struct process *items;
    size_t count;
};

/* Replaces the list, in which each parent comes before its children. Leaves the cause in errno. */
int processes_list(int proc_fd, struct processes *list);
void processes_done(struct processes *list);

/* Whether each of its threads is stopped or has ended. */
bool process_is_still(int proc_fd, pid_t pid);
/* Whether it has ended, or a SIGSTOP or a SIGKILL waits for it. */
bool process_must_not_run(int proc_fd, pid_t pid);
