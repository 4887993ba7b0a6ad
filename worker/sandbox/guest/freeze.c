#include "worker/sandbox/guest/freeze.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "shared/base/clock.h"

#define FREEZE_MS_MAX 5000
#define PAUSE_US 200

static int fail(struct error *err, pid_t pid)
{
    return error_set(err, ERR_SYSTEM,
                     "process %d of the kept sandbox did not stay stopped while the files were "
                     "in use; end it, or what sends it SIGCONT",
                     pid);
}

/* A process that somebody else has just told to stop must not go on at the thaw. */
static void stop(struct freeze *freeze, pid_t pid)
{
    if (process_must_not_run(freeze->proc_fd, pid) || process_is_still(freeze->proc_fd, pid))
        return;
    kill(pid, SIGSTOP);
    for (size_t at = 0; at < freeze->stopped.size; at += sizeof pid)
        if (memcmp(freeze->stopped.data + at, &pid, sizeof pid) == 0)
            return;
    buffer_add(&freeze->stopped, &pid, sizeof pid);
}

/* Tells the running processes that are nearest to init to stop. Gives one of them, or 0. */
static pid_t stop_eldest(struct freeze *freeze, const struct processes *list)
{
    const struct process *running = NULL;
    for (size_t i = 0; i < list->count && (!running || list->items[i].depth == running->depth);
         i++) {
        const struct process *process = &list->items[i];
        if (!process->is_ours && !process_is_still(freeze->proc_fd, process->pid)) {
            stop(freeze, process->pid);
            running = process;
        }
    }
    return running ? running->pid : 0;
}

/* Looks first at `near`, as a process has seldom moved far between two lists. */
static const struct process *find(const struct processes *list, pid_t pid, size_t near)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[(near + i) % list->count].pid == pid)
            return &list->items[(near + i) % list->count];
    return NULL;
}

/* Gives a process of a step that only `now` has, or 0. */
static pid_t find_new(const struct processes *before, const struct processes *now)
{
    for (size_t i = 0; i < now->count; i++)
        if (!now->items[i].is_ours && !find(before, now->items[i].pid, i))
            return now->items[i].pid;
    return 0;
}

int freeze_begin(struct freeze *freeze, struct error *err)
{
    int64_t deadline_ms = clock_monotonic_ms() + FREEZE_MS_MAX;
    struct processes *found = &freeze->found;
    DONE(processes_done) struct processes later = { 0 };
    for (;;) {
        if (processes_list(freeze->proc_fd, found) < 0)
            return error_errno(err, ERR_SYSTEM, "list the sandbox's processes");
        pid_t running = stop_eldest(freeze, found);
        /* A process may have forked and ended since the list was made. */
        if (running == 0 && processes_list(freeze->proc_fd, &later) < 0)
            return error_errno(err, ERR_SYSTEM, "list the sandbox's processes");
        if (running == 0 && (running = find_new(found, &later)) == 0)
            break;
        if (clock_monotonic_ms() > deadline_ms)
            return fail(err, running);
        usleep(PAUSE_US);
    }
    /* This second SIGSTOP stays pending, and any SIGCONT discards it. */
    for (size_t i = 0; i < found->count; i++)
        if (!found->items[i].is_ours)
            kill(found->items[i].pid, SIGSTOP);
    return 0;
}

int freeze_confirm(const struct freeze *freeze, struct error *err)
{
    DONE(processes_done) struct processes list = { 0 };
    if (processes_list(freeze->proc_fd, &list) < 0)
        return error_errno(err, ERR_SYSTEM, "list the sandbox's processes");
    for (size_t i = 0; i < list.count; i++) {
        const struct process *now = &list.items[i];
        /* A supervisor no longer looks like ours once its guest has ended. */
        const struct process *earlier = find(&freeze->found, now->pid, i);
        if (!now->is_ours && !(earlier && earlier->is_ours) &&
            !process_must_not_run(freeze->proc_fd, now->pid))
            return fail(err, now->pid);
    }
    return 0;
}

void freeze_thaw(struct freeze *freeze)
{
    for (size_t end = freeze->stopped.size; end > 0; end -= sizeof(pid_t)) {
        pid_t pid;
        memcpy(&pid, freeze->stopped.data + end - sizeof pid, sizeof pid);
        kill(pid, SIGCONT);
    }
    buffer_done(&freeze->stopped);
    processes_done(&freeze->found);
}
