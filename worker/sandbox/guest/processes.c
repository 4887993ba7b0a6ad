#include "worker/sandbox/guest/processes.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/text.h"

#define PENDING_LABEL "\nShdPnd:"

/* Gives the letter of the task's state, which is X if the task has gone. */
static char read_stat(int folder_fd, const char *name, struct process *ret_process)
{
    char text[256] = "";
    AUTO_FREE char *path = string_format("%s/stat", name);
    AUTO_CLOSE int fd = openat(folder_fd, path, O_RDONLY | O_CLOEXEC);
    /* The line starts "PID (NAME) STATE PARENT GROUP SESSION", and NAME may hold anything. */
    char *at = fd >= 0 && read(fd, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    if (!at || strlen(at) < sizeof ") S")
        return 'X';
    char state = at[2];
    ret_process->parent = (pid_t)strtol(at + 3, &at, 10);
    strtol(at, &at, 10);
    ret_process->session = (pid_t)strtol(at, NULL, 10);
    return state;
}

static int compare_pids(const void *a, const void *b)
{
    return ((const struct process *)a)->pid - ((const struct process *)b)->pid;
}

static int compare_depths(const void *a, const void *b)
{
    int difference = ((const struct process *)a)->depth - ((const struct process *)b)->depth;
    return difference != 0 ? difference : compare_pids(a, b);
}

static const struct process *find(const struct processes *list, pid_t pid)
{
    return bsearch(&(struct process){ .pid = pid }, list->items, list->count, sizeof *list->items,
                   compare_pids);
}

/* Our processes stay in a session that was begun from outside the sandbox. Every step starts a
 * session of its own, and no process can go back to another. */
static void trace_ancestry(const struct processes *list, struct process *process, pid_t caller)
{
    const struct process *leader = find(list, process->session);
    process->is_ours = process->session == 0 || (leader && leader->parent == 0);
    /* The list is not of one instant, so it could have a cycle. */
    for (const struct process *above = find(list, process->parent);
         above && (size_t)process->depth < list->count; above = find(list, above->parent)) {
        process->depth++;
        process->descends_from_caller |= above->pid == caller;
    }
}

int processes_list(int proc_fd, struct processes *list)
{
    AUTO_STRINGS struct strings names = { 0 };
    processes_done(list);
    if (folder_list(proc_fd, &names) < 0)
        return -1;
    list->items = memory_zeroed(names.count, sizeof *list->items);
    for (size_t i = 0; i < names.count; i++) {
        int64_t pid;
        if (!text_to_integer(names.items[i], &pid))
            continue;
        /* One that has gone meanwhile stays in the list, as a sign that the list is stale. */
        struct process *process = &list->items[list->count++];
        *process = (struct process){ (pid_t)pid, .parent = -1, .session = -1 };
        read_stat(proc_fd, names.items[i], process);
    }
    qsort(list->items, list->count, sizeof *list->items, compare_pids);
    pid_t caller = getpid();
    for (size_t i = 0; i < list->count; i++)
        trace_ancestry(list, &list->items[i], caller);
    qsort(list->items, list->count, sizeof *list->items, compare_depths);
    return 0;
}

void processes_done(struct processes *list)
{
    free(TAKE(list->items));
    list->count = 0;
}

static bool has_only_states(int proc_fd, pid_t pid, const char *states)
{
    AUTO_FREE char *path = string_format("%d/task", pid);
    AUTO_CLOSE int fd = folder_open(proc_fd, path);
    AUTO_STRINGS struct strings threads = { 0 };
    if (fd < 0 || folder_list(fd, &threads) < 0)
        return errno == ENOENT || errno == ESRCH;
    for (size_t i = 0; i < threads.count; i++)
        if (!strchr(states, read_stat(fd, threads.items[i], &(struct process){ 0 })))
            return false;
    return true;
}

bool process_is_still(int proc_fd, pid_t pid)
{
    return has_only_states(proc_fd, pid, "TtZX");
}

bool process_must_not_run(int proc_fd, pid_t pid)
{
    AUTO_FREE char *path = string_format("%d/status", pid);
    AUTO_BUFFER struct buffer text = { 0 };
    file_read(proc_fd, path, MIB, &text, &(struct error){ 0 });
    const char *at = strstr(buffer_text(&text), PENDING_LABEL);
    unsigned long long pending = at ? strtoull(at + strlen(PENDING_LABEL), NULL, 16) : 0;
    return (pending & (1ULL << (SIGSTOP - 1) | 1ULL << (SIGKILL - 1))) != 0 ||
           has_only_states(proc_fd, pid, "ZX");
}
