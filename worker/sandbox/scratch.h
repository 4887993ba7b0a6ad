/* Temporary folders that last as long as their process. The process holds a lock on its folder, so
 * a folder without a lock was left by a killed process, and the next process removes it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct scratch {
    int fd; /* Holds the lock. */
    char name[48];
};

bool scratch_is_name(const char *name);

typedef int scratch_remover(int parent_fd, const char *name);

/* Removes the abandoned folders in `parent_fd`, then makes a new one. Leaves the cause in errno. */
int scratch_make(int parent_fd, mode_t mode, scratch_remover *remove, struct scratch *ret_scratch);
