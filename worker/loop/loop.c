#include "worker/loop/loop.h"

#include <limits.h>
#include <stdlib.h>

#include "shared/base/clock.h"
#include "shared/base/file.h"

#define EVENTS_PER_TURN 128
/* Tasks post tasks, so without a limit they could keep descriptors waiting for ever. */
#define TASKS_PER_TURN 512

struct loop {
    int epoll_fd;
    struct list posted;
    struct list timers; /* The earliest first. */
    bool stopped;
    struct task stop;
    struct error failure;
};

int loop_new(struct loop **ret_loop, struct error *err)
{
    int fd = epoll_create1(EPOLL_CLOEXEC);
    if (fd < 0)
        return error_errno(err, ERR_SYSTEM, "make an epoll descriptor");
    *ret_loop = NEW(struct loop);
    (*ret_loop)->epoll_fd = fd;
    return 0;
}

void loop_free(struct loop *loop)
{
    if (loop)
        fd_close(&loop->epoll_fd);
    free(loop);
}

int loop_watch(struct loop *loop, struct watch *watch, uint32_t events)
{
    struct epoll_event event = { .events = events, .data.ptr = watch };
    if (events == 0) {
        epoll_ctl(loop->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
        return 0;
    }
    if (epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, watch->fd, &event) == 0 ||
        (errno == EEXIST && epoll_ctl(loop->epoll_fd, EPOLL_CTL_MOD, watch->fd, &event) == 0))
        return 0;
    if (errno != EPERM) {
        struct error err;
        error_record(&err, ERR_SYSTEM, errno, "watch a descriptor");
        loop_fail(loop, &err);
    }
    return -1;
}

void loop_post(struct loop *loop, struct task *task)
{
    if (task && task->link.list != &loop->posted)
        list_append(&loop->posted, &task->link);
}

void loop_post_after(struct loop *loop, struct task *task, int64_t delay_ms)
{
    task_cancel(task);
    task->due_ms = clock_monotonic_ms() + delay_ms;

    /* A new timer is nearly always among the earliest or the latest. */
    struct link *previous = loop->timers.last;
    const struct task *first = LIST_FIRST(&loop->timers, struct task, link);
    if (first && task->due_ms < first->due_ms)
        previous = NULL;
    while (previous && CONTAINER_OF(previous, struct task, link)->due_ms > task->due_ms)
        previous = previous->previous;
    list_insert_after(&loop->timers, previous, &task->link);
}

void loop_post_all(struct loop *loop, struct list *tasks)
{
    while (tasks->first)
        list_append(&loop->posted, tasks->first);
}

/* Posts the timers that are due, and gives how long the loop may sleep. */
static int expire_timers(struct loop *loop)
{
    int64_t now_ms = clock_monotonic_ms();
    struct task *timer;
    while ((timer = LIST_FIRST(&loop->timers, struct task, link)) && timer->due_ms <= now_ms)
        loop_post(loop, timer);
    if (loop->posted.count > 0)
        return 0;
    return timer && timer->due_ms - now_ms < INT_MAX ? (int)(timer->due_ms - now_ms) : -1;
}

int loop_run(struct loop *loop, struct error *err)
{
    while (!loop->stopped) {
        struct epoll_event events[EVENTS_PER_TURN];
        int count = epoll_wait(loop->epoll_fd, events, EVENTS_PER_TURN, expire_timers(loop));
        if (count < 0 && errno != EINTR)
            return error_errno(err, ERR_SYSTEM, "wait for events");
        for (int i = 0; i < count; i++) {
            struct watch *watch = events[i].data.ptr;
            watch->ready(watch);
        }
        for (int i = 0; i < TASKS_PER_TURN && loop->posted.first && !loop->stopped; i++) {
            struct task *task = LIST_POP(&loop->posted, struct task, link);
            task->run(task);
        }
    }
    loop->stopped = false;
    *err = loop->failure;
    return err->code == ERR_NONE ? 0 : -1;
}

void loop_stop(struct loop *loop)
{
    loop->stopped = true;
}

static void stop(struct task *task)
{
    loop_stop(CONTAINER_OF(task, struct loop, stop));
}

struct task *loop_stop_task(struct loop *loop)
{
    loop->stop.run = stop;
    return &loop->stop;
}

void loop_fail(struct loop *loop, const struct error *err)
{
    if (loop->failure.code == ERR_NONE)
        loop->failure = *err;
    loop_stop(loop);
}
