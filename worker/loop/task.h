/* Work that is done later, on the event loop or on a thread of a pool. These are plain data, so
 * code that does no I/O can hold them. */
#pragma once

#include <stdint.h>

#include "shared/base/list.h"

/* A callback for the event loop. Its owner sets `run`, embeds the task, and cancels it before
 * freeing it. A task waits in at most one place: posting it again moves it. */
struct task {
    void (*run)(struct task *task);
    struct link link;
    int64_t due_ms;
};

/* Work for another thread. Until `done` runs, the loop leaves alone all that `work` touches. */
struct chore {
    void (*work)(struct chore *chore);
    struct task *done;
    struct link link;
};

static inline void task_cancel(struct task *task)
{
    link_remove(&task->link);
}

static inline bool task_is_waiting(const struct task *task)
{
    return task->link.list != NULL;
}
