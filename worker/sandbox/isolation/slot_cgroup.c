#include "worker/sandbox/isolation/slot_cgroup.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/text.h"

#define PERIOD_US 100000
#define PERIODS_PER_SECOND 10
/* A cgroup is never quite empty: each core charges 256 KiB ahead, and some frees are deferred. */
#define LEFTOVER_BYTES_MAX ((int64_t)MIB)
#define LEFTOVERS_IN_LIMIT 100
/* The kernel may give up on a cgroup that is this close to its limit. */
#define LIMIT_MARGIN_BYTES ((int64_t)MIB)

/* On v1, then on v2. Where v1 does not account for swap, its cgroups are never seen to be clean. */
static const char *const gauge_files[GAUGE_COUNT][2] = {
    [GAUGE_HELD] = { "memory.memsw.usage_in_bytes", "memory.current" },
    [GAUGE_PEAK] = { "memory.max_usage_in_bytes", "memory.peak" },
    [GAUGE_EVENTS] = { "memory.oom_control", "memory.events" },
};

static int write_number(int dir_fd, const char *file, int64_t number)
{
    return file_overwrite(dir_fd, file, text_of_integer(number).text);
}

/* The number that follows `key`, or -1. */
static int64_t read_number(int fd, const char *key)
{
    char text[KIB] = "";
    const char *at = pread(fd, text, sizeof text - 1, 0) > 0 ? strstr(text, key) : NULL;
    return at ? strtoll(at + strlen(key), NULL, 10) : -1;
}

static int64_t read_gauge(const struct slot_cgroup *slot, enum gauge gauge, const char *key)
{
    return read_number(slot->gauge_fds[gauge], key);
}

static bool is_unified(const struct slot_cgroup *slot)
{
    return slot->cgroups->hierarchies == 1;
}

static void open_gauges(struct slot_cgroup *slot)
{
    int dir_fd = slot->fds[CONTROLLER_MEMORY];
    for (size_t i = 0; i < GAUGE_COUNT; i++) {
        const char *file = gauge_files[i][is_unified(slot)];
        int fd = i == GAUGE_PEAK ? openat(dir_fd, file, O_RDWR | O_CLOEXEC) : -1;
        slot->gauge_fds[i] = fd >= 0 ? fd : openat(dir_fd, file, O_RDONLY | O_CLOEXEC);
    }
}

/* On v1, "tasks" moves one thread, and so spares the lock that stalls every fork on the host. */
static int make(struct slot_cgroup *slot, size_t hierarchy)
{
    int base_fd = slot->cgroups->bases[hierarchy].fd;
    if (slot->join_fds[hierarchy] >= 0)
        return 0;
    if (mkdirat(base_fd, slot->name, 0755) < 0 && errno != EEXIST)
        return -1;
    fd_close(&slot->fds[hierarchy]);
    /* By path, as only a folder of our own mount namespace can be mounted for a run. */
    slot->fds[hierarchy] = folder_open(AT_FDCWD, slot->paths[hierarchy]);
    slot->join_fds[hierarchy] = openat(
        slot->fds[hierarchy], is_unified(slot) ? "cgroup.procs" : "tasks", O_WRONLY | O_CLOEXEC);
    if (slot->join_fds[hierarchy] < 0)
        return -1;
    if (hierarchy == CONTROLLER_MEMORY)
        open_gauges(slot);
    if (hierarchy == CONTROLLER_PIDS || is_unified(slot)) {
        fd_close(&slot->refusals_fd);
        slot->refusals_fd = openat(slot->fds[hierarchy], "pids.events", O_RDONLY | O_CLOEXEC);
        slot->refusals = read_number(slot->refusals_fd, "max ");
    }
    return 0;
}

static int make_all(struct slot_cgroup *slot, struct error *err)
{
    for (size_t i = 0; i < slot->cgroups->hierarchies; i++)
        if (make(slot, i) < 0)
            return error_unavailable(err, "make the run's cgroup");
    return 0;
}

/* The base hears of its own limit and of those above it, but not of a slot's. */
static int watch_for_shortages(int base_fd)
{
    AUTO_CLOSE int event_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    AUTO_CLOSE int control_fd = openat(base_fd, "memory.oom_control", O_RDONLY | O_CLOEXEC);
    AUTO_FREE char *pair = string_format("%d %d", event_fd, control_fd);
    return file_overwrite(base_fd, "cgroup.event_control", pair) < 0 ? -1 : fd_take(&event_fd);
}

/* Whether a cgroup above the slot has run out of memory since the last call. */
static bool take_shortage(const struct slot_cgroup *slot)
{
    eventfd_t count;
    return slot->shortages_fd >= 0 && eventfd_read(slot->shortages_fd, &count) == 0;
}

int slot_cgroup_init(struct slot_cgroup *slot, const struct cgroups *cgroups, struct error *err)
{
    *slot = (struct slot_cgroup){
        cgroups,
        .fds = { -1, -1, -1 },
        .join_fds = { -1, -1, -1 },
        .gauge_fds = { -1, -1, -1 },
        .refusals_fd = -1,
        .shortages_fd = -1,
    };
    snprintf(slot->name, sizeof slot->name, "slot-%d", getpid());
    for (size_t i = 0; i < cgroups->hierarchies; i++)
        slot->paths[i] = path_join(cgroups->base_paths[i], slot->name);
    if (cgroups->hierarchies > 1)
        slot->shortages_fd = watch_for_shortages(cgroups->bases[CONTROLLER_MEMORY].fd);
    return make_all(slot, err);
}

static void discard(struct slot_cgroup *slot)
{
    for (size_t i = 0; i < GAUGE_COUNT; i++)
        fd_close(&slot->gauge_fds[i]);
    fd_close(&slot->fds[CONTROLLER_MEMORY]);
    fd_close(&slot->join_fds[CONTROLLER_MEMORY]);
    unlinkat(slot->cgroups->bases[CONTROLLER_MEMORY].fd, slot->name, AT_REMOVEDIR);
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        if (i == CONTROLLER_MEMORY || is_unified(slot))
            slot->limits[i] = 0;
}

bool slot_cgroup_is_clean(int64_t held_bytes, int64_t limit_bytes)
{
    return held_bytes >= 0 && held_bytes <= LEFTOVER_BYTES_MAX &&
           held_bytes <= limit_bytes / LEFTOVERS_IN_LIMIT;
}

static bool reset_peak(const struct slot_cgroup *slot)
{
    return pwrite(slot->gauge_fds[GAUGE_PEAK], "0", 1, 0) == 1;
}

/* Returns whether the next run may have it. On v2, resetting the peak takes Linux 6.12. */
static bool renew(const struct slot_cgroup *slot, int64_t limit_bytes)
{
    return !slot->has_killed && slot->limits[CONTROLLER_MEMORY] == limit_bytes &&
           slot_cgroup_is_clean(read_gauge(slot, GAUGE_HELD, ""), limit_bytes) && reset_peak(slot);
}

/* A kernel that does not account for swap lacks the files that limit it. */
static int limit_memory(int fd, bool on_v2, int64_t bytes)
{
    if (write_number(fd, on_v2 ? "memory.max" : "memory.limit_in_bytes", bytes) < 0)
        return -1;
    if (on_v2)
        return write_number(fd, "memory.swap.max", 0) < 0 && errno != ENOENT ? -1 : 0;
    if (write_number(fd, "memory.memsw.limit_in_bytes", bytes) == 0)
        return 0;
    return errno == ENOENT ? write_number(fd, "memory.swappiness", 0) : -1;
}

static int limit_cpu(int fd, bool on_v2, int64_t us_per_second)
{
    int64_t quota_us = us_per_second / PERIODS_PER_SECOND;
    if (on_v2) {
        AUTO_FREE char *text = string_format("%" PRId64 " %d", quota_us, PERIOD_US);
        return file_overwrite(fd, "cpu.max", text);
    }
    if (write_number(fd, "cpu.cfs_quota_us", quota_us) == 0)
        return 0;
    /* v1 refuses a quota above that of a cgroup further up, which then is the tighter limit. */
    return errno == EINVAL ? write_number(fd, "cpu.cfs_quota_us", -1) : -1;
}

static int limit_processes(int fd, bool on_v2, int64_t count)
{
    (void)on_v2;
    return write_number(fd, "pids.max", count);
}

static int set_limits(struct slot_cgroup *slot, const struct sandbox_spec *spec)
{
    const struct {
        int (*set)(int fd, bool on_v2, int64_t amount);
        int64_t amount;
    } wanted[CONTROLLER_COUNT] = {
        [CONTROLLER_MEMORY] = { limit_memory, spec->memory_bytes },
        [CONTROLLER_CPU] = { limit_cpu, spec->cpu_us_per_second },
        /* slirp4netns takes none of the processes that the run was promised. */
        [CONTROLLER_PIDS] = { limit_processes, spec->processes + spec->has_network },
    };
    bool on_v2 = is_unified(slot);
    for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
        if (slot->limits[i] > 0 && slot->limits[i] == wanted[i].amount)
            continue;
        slot->limits[i] = 0;
        if (wanted[i].set(slot->fds[on_v2 ? 0 : i], on_v2, wanted[i].amount) < 0)
            return -1;
        slot->limits[i] = wanted[i].amount;
    }
    return 0;
}

int slot_cgroup_begin(struct slot_cgroup *slot, const struct sandbox_spec *spec, struct error *err)
{
    if (slot->cgroups->hierarchies == 0)
        return 0;
    if (slot->limits[CONTROLLER_MEMORY] > 0 && !renew(slot, spec->memory_bytes))
        discard(slot);
    if (make_all(slot, err) < 0)
        return -1;
    take_shortage(slot);
    if (set_limits(slot, spec) < 0)
        return error_unavailable(err, "set the limits of the run's cgroup");
    return 0;
}

int slot_cgroup_add(const struct slot_cgroup *slot, pid_t pid, struct error *err)
{
    AUTO_FREE char *text = string_format("%d", pid);
    for (size_t i = 0; i < slot->cgroups->hierarchies; i++)
        if (fd_write_all(slot->join_fds[i], slice_of(text)) < 0)
            return error_unavailable(err, "move a process into the run's cgroup");
    return 0;
}

/* For a cgroup in which the kernel has killed. v2 counts how often the cgroup's own limit was the
 * cause. On v1 the peak must tell, which files that were only read can also take to the limit. */
static bool has_met_its_memory_limit(const struct slot_cgroup *slot, int64_t peak)
{
    if (is_unified(slot))
        return read_gauge(slot, GAUGE_EVENTS, "\noom ") > 0;
    return peak >= slot->limits[CONTROLLER_MEMORY] - LIMIT_MARGIN_BYTES && !take_shortage(slot);
}

void slot_cgroup_end(struct slot_cgroup *slot, struct sandbox_end *end)
{
    if (slot->cgroups->hierarchies == 0)
        return;
    int64_t peak = read_gauge(slot, GAUGE_PEAK, "");
    int64_t kills = read_gauge(slot, GAUGE_EVENTS, "oom_kill ");
    slot->has_killed = kills != 0;
    end->has_cgroup = true;
    end->peak_memory_bytes = peak > 0 ? peak : end->peak_memory_bytes; /* v2 has it from 5.19. */
    end->oom_kills = kills > 0 ? kills : 0;
    if (kills > 0 && has_met_its_memory_limit(slot, peak))
        end->limits_met |= MET_MEMORY;

    int64_t refusals = read_number(slot->refusals_fd, "max ");
    if (refusals > slot->refusals)
        end->limits_met |= MET_PROCESSES;
    slot->refusals = refusals;
}

bool slot_cgroup_measure(struct slot_cgroup *slot, struct sandbox_end *used)
{
    slot_cgroup_end(slot, used);
    return used->has_cgroup && reset_peak(slot);
}
