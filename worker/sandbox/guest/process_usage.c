#include "worker/sandbox/guest/process_usage.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "worker/sandbox/guest/descendants.h"

#define US_PER_SECOND INT64_C(1000000)
/* In /proc/PID/stat, counted from the field after the name. */
#define FIELD_OF_CHILDRENS_TIME 14
#define RESET_PEAK "5"

static int open_of(int proc_fd, pid_t pid, const char *name, int flags)
{
    char path[48];
    snprintf(path, sizeof path, "%d/%s", pid, name);
    return openat(proc_fd, path, flags | O_CLOEXEC);
}

static void read_text(int fd, char *text, size_t room)
{
    ssize_t size = pread(fd, text, room - 1, 0);
    text[size > 0 ? size : 0] = '\0';
}

/* 0 if the kernel does not say, as gVisor's does not. */
static int64_t read_newest_pid(const struct process_usage *usage)
{
    char text[128];
    read_text(usage->newest_fd, text, sizeof text);
    const char *last_field = strrchr(text, ' ');
    return last_field ? strtoll(last_field, NULL, 10) : 0;
}

static int64_t read_childrens_us(int proc_fd, pid_t pid)
{
    char text[512];
    AUTO_CLOSE int fd = open_of(proc_fd, pid, "stat", O_RDONLY);
    read_text(fd, text, sizeof text);
    char *at = strrchr(text, ')');
    for (int field = 0; at && field < FIELD_OF_CHILDRENS_TIME; field++)
        at = strchr(at + 1, ' ');
    if (!at)
        return 0;
    int64_t ticks = strtoll(at, &at, 10);
    ticks += strtoll(at, NULL, 10);
    return ticks * US_PER_SECOND / sysconf(_SC_CLK_TCK);
}

static void list_descendants(struct process_usage *usage, int proc_fd)
{
    struct processes *list = &usage->processes;
    struct rusage reaped = { 0 };
    getrusage(RUSAGE_CHILDREN, &reaped);
    usage->reaped_us = descendants_cpu_us(&reaped);
    processes_list(proc_fd, list);
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (!list->items[i].descends_from_caller)
            continue;
        usage->reaped_us += read_childrens_us(proc_fd, list->items[i].pid);
        list->items[count++] = list->items[i];
    }
    list->count = count;
}

/* Returns false if one of the processes has gone. */
static bool add_up(const struct process_usage *usage, int64_t *ret_us)
{
    bool has_all = true;
    *ret_us = usage->reaped_us;
    for (size_t i = 0; i < usage->processes.count; i++) {
        clockid_t clock;
        struct timespec used;
        if (clock_getcpuclockid(usage->processes.items[i].pid, &clock) == 0 &&
            clock_gettime(clock, &used) == 0)
            *ret_us += used.tv_sec * US_PER_SECOND + used.tv_nsec / 1000;
        else
            has_all = false;
    }
    return has_all;
}

int64_t process_usage_take_cpu_us(struct process_usage *usage, int proc_fd)
{
    if (!usage->is_open)
        usage->newest_fd = openat(proc_fd, "loadavg", O_RDONLY | O_CLOEXEC);
    usage->is_open = true;

    int64_t newest_pid = read_newest_pid(usage), total_us = 0;
    if (newest_pid == 0 || newest_pid != usage->newest_pid || !add_up(usage, &total_us)) {
        usage->newest_pid = newest_pid;
        list_descendants(usage, proc_fd);
        add_up(usage, &total_us);
    }
    /* The total falls if a process ends that nobody waits for. */
    int64_t used_us = total_us - usage->cpu_us;
    usage->cpu_us = total_us;
    return used_us > 0 ? used_us : 0;
}

/* gVisor keeps no peak, and tells only what the process holds now. */
static int64_t take_peak_of(int proc_fd, pid_t pid)
{
    char text[4 * KIB];
    AUTO_CLOSE int status_fd = open_of(proc_fd, pid, "status", O_RDONLY);
    AUTO_CLOSE int reset_fd = open_of(proc_fd, pid, "clear_refs", O_WRONLY);
    read_text(status_fd, text, sizeof text);
    fd_write_all(reset_fd, slice_of(RESET_PEAK));
    const char *line = strstr(text, "\nVmHWM:");
    line = line ? line : strstr(text, "\nVmRSS:");
    return line ? strtoll(strchr(line, ':') + 1, NULL, 10) * (int64_t)KIB : 0;
}

int64_t process_usage_take_peak_bytes(const struct process_usage *usage, int proc_fd)
{
    int64_t largest = 0;
    for (size_t i = 0; i < usage->processes.count; i++) {
        int64_t peak = take_peak_of(proc_fd, usage->processes.items[i].pid);
        largest = peak > largest ? peak : largest;
    }
    return largest;
}

void process_usage_done(struct process_usage *usage)
{
    if (usage->is_open)
        fd_close(&usage->newest_fd);
    processes_done(&usage->processes);
    *usage = (struct process_usage){ 0 };
}
