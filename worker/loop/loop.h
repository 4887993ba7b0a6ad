/* The event loop of the one thread that owns all run state.
 *
 * Everything that finishes later does so by posting a task, and a task never runs inside the call
 * that posts it. So no caller is ever re-entered. */
#pragma once

#include <stdint.h>
#include <sys/epoll.h>

#include "shared/base/error.h"
#include "worker/loop/task.h"

struct loop;

/* A descriptor that the loop watches; it must be non-blocking. `ready` may be called needlessly,
 * even just after the descriptor was closed, so keep the watch alive until that turn is over. */
struct watch {
    void (*ready)(struct watch *watch);
    int fd;
};

int loop_new(struct loop **ret_loop, struct error *err);
void loop_free(struct loop *loop);

/* Starts watching, or changes the events; 0 stops. Closing the descriptor also stops it. Returns -1
 * with errno EPERM for a regular file, which is always ready; any other failure stops the loop. */
int loop_watch(struct loop *loop, struct watch *watch, uint32_t events);

/* A task of NULL is ignored. Tasks run in the order in which they were posted. */
void loop_post(struct loop *loop, struct task *task);
void loop_post_after(struct loop *loop, struct task *task, int64_t delay_ms);
/* Posts every task that waits in `tasks`. */
void loop_post_all(struct loop *loop, struct list *tasks);

/* Runs until loop_stop(), or until loop_fail(), whose error it then gives. */
int loop_run(struct loop *loop, struct error *err);
void loop_stop(struct loop *loop);
/* Gives a task, owned by the loop, that calls loop_stop(). */
struct task *loop_stop_task(struct loop *loop);
void loop_fail(struct loop *loop, const struct error *err);
