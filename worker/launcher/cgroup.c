#include "worker/launcher/cgroup.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "worker/launcher/cgroup_path.h"
#include "worker/launcher/delegation.h"

#define PERIOD_US 100000
#define PERIODS_PER_SECOND 10
#define PROC_FILE_BYTES_MAX (16 * MIB)

#define unavailable(err, ...) error_errno(err, ERR_ISOLATION_UNAVAILABLE, __VA_ARGS__)

static const char *const controller_names[CONTROLLER_COUNT] = { "memory", "cpu", "pids" };

static int write_number(int dir_fd, const char *file, int64_t number)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, number);
    return file_overwrite(dir_fd, file, text);
}

/* The number that follows `key` in a file, or 0. */
static int64_t read_number(int dir_fd, const char *file, const char *key)
{
    char text[KIB] = "";
    AUTO_CLOSE int fd = openat(dir_fd, file, O_RDONLY | O_CLOEXEC);
    const char *at = fd >= 0 && read(fd, text, sizeof text - 1) > 0 ? strstr(text, key) : NULL;
    return at ? strtoll(at + strlen(key), NULL, 10) : 0;
}

static int remove_base(int parent_fd, const char *name)
{
    AUTO_CLOSE int fd = folder_open(parent_fd, name);
    AUTO_STRINGS struct strings children = { 0 };
    folder_list(fd, &children);
    for (size_t i = 0; i < children.count; i++)
        unlinkat(fd, children.items[i], AT_REMOVEDIR);
    return unlinkat(parent_fd, name, AT_REMOVEDIR);
}

static bool has_controllers(const char *path)
{
    AUTO_FREE char *file = string_format("%s/cgroup.controllers", path);
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO_STRINGS struct strings names = { 0 };
    struct error err;
    if (file_read(AT_FDCWD, file, KIB, &text, &err) < 0)
        return false;
    buffer_truncate(&text, strcspn(buffer_text(&text), "\n"));
    strings_add_split(&names, buffer_text(&text), ' ');
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        if (!strings_contain(&names, controller_names[i]))
            return false;
    return true;
}

static int add_hierarchy(struct cgroups *cgroups, const char *path, struct error *err)
{
    AUTO_CLOSE int own_fd = folder_open(AT_FDCWD, path);
    if (own_fd < 0 ||
        scratch_make(own_fd, 0755, remove_base, &cgroups->bases[cgroups->hierarchies]) < 0)
        return unavailable(err, "make a cgroup in %s", path);
    cgroups->own_fds[cgroups->hierarchies++] = fd_take(&own_fd);
    return 0;
}

static int add_unified(struct cgroups *cgroups, const char *own, bool is_top, pid_t worker,
                       struct error *err)
{
    AUTO_FREE char *path = NULL;
    if (delegation_take(own, is_top, worker, &path, err) < 0 ||
        add_hierarchy(cgroups, path, err) < 0)
        return -1;
    if (delegation_enable(cgroups->bases[0].fd) < 0)
        return unavailable(err, "enable the controllers in %s", path);
    return 0;
}

static int add_hierarchies(struct cgroups *cgroups, pid_t worker, struct error *err)
{
    AUTO_BUFFER struct buffer own = { 0 };
    AUTO_BUFFER struct buffer mounts = { 0 };
    if (file_read(AT_FDCWD, "/proc/self/cgroup", PROC_FILE_BYTES_MAX, &own, err) < 0 ||
        file_read(AT_FDCWD, "/proc/self/mountinfo", PROC_FILE_BYTES_MAX, &mounts, err) < 0)
        return -1;

    AUTO_FREE char *unified = cgroup_own_path(buffer_text(&own), buffer_text(&mounts), "");
    if (unified && has_controllers(unified))
        return add_unified(cgroups, unified, cgroup_is_top(buffer_text(&own)), worker, err);

    for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
        const char *name = controller_names[i];
        AUTO_FREE char *path = cgroup_own_path(buffer_text(&own), buffer_text(&mounts), name);
        if (!path)
            return error_set(
                err, ERR_ISOLATION_UNAVAILABLE,
                "the worker's cgroup lacks one of the controllers memory, cpu and pids");
        if (add_hierarchy(cgroups, path, err) < 0)
            return -1;
    }
    return 0;
}

int cgroups_open(struct cgroups *cgroups, pid_t worker, struct error *err)
{
    if (add_hierarchies(cgroups, worker, err) == 0)
        return 0;
    cgroups_remove(cgroups);
    err->code = ERR_ISOLATION_UNAVAILABLE;
    return -1;
}

void cgroups_remove(struct cgroups *cgroups)
{
    while (cgroups->hierarchies > 0) {
        size_t i = --cgroups->hierarchies;
        remove_base(cgroups->own_fds[i], cgroups->bases[i].name);
        fd_close(&cgroups->own_fds[i]);
        fd_close(&cgroups->bases[i].fd);
    }
}

void slot_cgroup_init(struct slot_cgroup *slot, const struct cgroups *cgroups)
{
    *slot = (struct slot_cgroup){ cgroups, .fds = { -1, -1, -1 }, .join_fds = { -1, -1, -1 } };
    snprintf(slot->name, sizeof slot->name, "slot-%d", getpid());
}

static bool is_unified(const struct slot_cgroup *slot)
{
    return slot->cgroups->hierarchies == 1;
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
    slot->fds[hierarchy] = folder_open(base_fd, slot->name);
    slot->join_fds[hierarchy] = openat(
        slot->fds[hierarchy], is_unified(slot) ? "cgroup.procs" : "tasks", O_WRONLY | O_CLOEXEC);
    return slot->join_fds[hierarchy] < 0 ? -1 : 0;
}

/* slirp4netns takes none of the processes that the run was promised. */
static int64_t count_processes(const struct sandbox_spec *spec)
{
    return spec->processes + spec->has_network;
}

/* A kernel that does not account for swap lacks the files that limit it. */
static int limit_v2(const struct slot_cgroup *slot, const struct sandbox_spec *spec)
{
    int fd = slot->fds[0];
    char cpu[48];
    snprintf(cpu, sizeof cpu, "%" PRId64 " %d", spec->cpu_us_per_second / PERIODS_PER_SECOND,
             PERIOD_US);
    if (write_number(fd, "memory.max", spec->memory_bytes) < 0 ||
        (write_number(fd, "memory.swap.max", 0) < 0 && errno != ENOENT) ||
        file_overwrite(fd, "cpu.max", cpu) < 0)
        return -1;
    return write_number(fd, "pids.max", count_processes(spec));
}

static int limit_v1(struct slot_cgroup *slot, const struct sandbox_spec *spec)
{
    int fd = slot->fds[CONTROLLER_MEMORY];
    if (write_number(fd, "memory.limit_in_bytes", spec->memory_bytes) < 0 ||
        (write_number(fd, "memory.memsw.limit_in_bytes", spec->memory_bytes) < 0 &&
         (errno != ENOENT || write_number(fd, "memory.swappiness", 0) < 0)))
        return -1;

    /* v1 refuses a quota above that of a cgroup further up, which then is the tighter limit. */
    fd = slot->fds[CONTROLLER_CPU];
    if (slot->cpu_us_per_second != spec->cpu_us_per_second &&
        write_number(fd, "cpu.cfs_quota_us", spec->cpu_us_per_second / PERIODS_PER_SECOND) < 0 &&
        (errno != EINVAL || write_number(fd, "cpu.cfs_quota_us", -1) < 0))
        return -1;
    slot->cpu_us_per_second = spec->cpu_us_per_second;

    if (slot->processes != count_processes(spec) &&
        write_number(slot->fds[CONTROLLER_PIDS], "pids.max", count_processes(spec)) < 0)
        return -1;
    slot->processes = count_processes(spec);
    return 0;
}

int slot_cgroup_begin(struct slot_cgroup *slot, const struct sandbox_spec *spec, struct error *err)
{
    if (slot->cgroups->hierarchies == 0)
        return 0;
    for (size_t i = 0; i < slot->cgroups->hierarchies; i++)
        if (make(slot, i) < 0)
            return unavailable(err, "make the run's cgroup");
    if ((is_unified(slot) ? limit_v2(slot, spec) : limit_v1(slot, spec)) < 0)
        return unavailable(err, "set the limits of the run's cgroup");
    return 0;
}

int slot_cgroup_add(const struct slot_cgroup *slot, pid_t pid, struct error *err)
{
    AUTO_FREE char *text = string_format("%d", pid);
    for (size_t i = 0; i < slot->cgroups->hierarchies; i++)
        if (fd_write_all(slot->join_fds[i], slice_of(text)) < 0)
            return unavailable(err, "move a process into the run's cgroup");
    return 0;
}

void slot_cgroup_end(struct slot_cgroup *slot, struct sandbox_end *end)
{
    int *fd = &slot->fds[CONTROLLER_MEMORY];
    if (*fd < 0)
        return;
    bool unified = is_unified(slot);
    int64_t peak = read_number(*fd, unified ? "memory.peak" : "memory.max_usage_in_bytes", "");
    end->has_cgroup = true;
    end->peak_memory_bytes = peak > 0 ? peak : end->peak_memory_bytes; /* v2 has it from 5.19. */
    end->oom_kills =
        read_number(*fd, unified ? "memory.events" : "memory.oom_control", "oom_kill ");
    fd_close(fd);
    fd_close(&slot->join_fds[CONTROLLER_MEMORY]);
    unlinkat(slot->cgroups->bases[CONTROLLER_MEMORY].fd, slot->name, AT_REMOVEDIR);
}
