/* Folders that last as long as a process does. One is in use while somebody holds a lock on it, so
 * what a killed process leaves behind is known for what it is, and the next one removes it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct scratch {
    int fd; /* Holds the lock. */
    char name[48];
};

bool scratch_is_name(const char *name);

typedef int scratch_remover(int parent_fd, const char *name);

/* Removes the abandoned ones in `parent_fd`, then makes a new one. Leaves the cause in errno. */
int scratch_make(int parent_fd, mode_t mode, scratch_remover *remove, struct scratch *ret_scratch);
