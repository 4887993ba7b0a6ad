#include "worker/sandbox/filesystem/limits_view.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "worker/sandbox/filesystem/source.h"

#define CGROUPS "sys/fs/cgroup"
#define CORES "sys/devices/system/cpu"
/* Holds mounts that a run must find in its list of mounts, but must not read. */
#define CLOSED_FOLDER "dev/.cgroups"

static int write_range(int dir_fd, const char *path, int64_t count)
{
    char text[32];
    snprintf(text, sizeof text, count > 1 ? "0-%" PRId64 "\n" : "0\n", count - 1);
    AUTO_CLOSE int fd = openat(dir_fd, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    return fd < 0 ? -1 : fd_write_all(fd, slice_of(text));
}

/* A run may be on any of the host's cores, so all are possible. Only their number is limited. */
static int add_cores(void)
{
    long count = sysconf(_SC_NPROCESSORS_CONF);
    for (long core = 0; core < count; core++) {
        AUTO_FREE char *folder = string_format(CORES "/cpu%ld", core);
        if (folder_make(folder, 0755) < 0)
            return -1;
    }
    if (write_range(AT_FDCWD, CORES "/possible", count) < 0)
        return -1;
    return write_range(AT_FDCWD, CORES "/present", count);
}

int limits_view_set_cores(int root_fd, int64_t cores)
{
    int64_t online = sysconf(_SC_NPROCESSORS_ONLN);
    return write_range(root_fd, CORES "/online", cores < online ? cores : online);
}

static int bind_to_new(const char *source, const char *folder, const char *name)
{
    AUTO_FREE char *target = path_join(folder, name);
    return folder_make(target, 0755) < 0 ? -1 : mount(source, target, NULL, MS_BIND, NULL);
}

static int add_v1_hierarchies(const struct slot_cgroup *slot)
{
    const struct cgroups *cgroups = slot->cgroups;
    for (size_t i = CONTROLLER_MEMORY + 1; i < CONTROLLER_COUNT; i++)
        if (bind_to_new(slot->paths[i], CGROUPS, controller_names[i]) < 0)
            return -1;
    if (folder_make(CGROUPS "/memory", 0755) < 0 || mkdir(CLOSED_FOLDER, 0755) < 0)
        return -1;
    /* A JVM heeds no limit unless it finds these in the list of mounts too. They hold the cgroups
     * of others, so it must do without reading them. */
    for (size_t i = 0; i < cgroups->inherited.count; i++) {
        AUTO_FREE char *name = string_format("%zu", i);
        if (bind_to_new(cgroups->inherited.items[i], CLOSED_FOLDER, name) < 0)
            return -1;
    }
    return chmod(CLOSED_FOLDER, 0);
}

int limits_view_add(const struct slot_cgroup *slot)
{
    if (add_cores() < 0 || folder_make(CGROUPS, 0755) < 0)
        return -1;
    return slot->cgroups->hierarchies > 1 ? add_v1_hierarchies(slot) : 0;
}

int limits_view_open(const struct slot_cgroup *slot, int *ret_fd)
{
    if (slot->cgroups->hierarchies == 0)
        return 0;
    *ret_fd = source_clone(slot->fds[CONTROLLER_MEMORY], MOUNT_ATTR_RDONLY);
    return *ret_fd < 0 ? -1 : 0;
}

int limits_view_attach(const struct slot_cgroup *slot, int fd)
{
    const char *target = slot->cgroups->hierarchies == 1 ? "/" CGROUPS : "/" CGROUPS "/memory";
    return fd < 0 ? 0 : move_mount(fd, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH);
}
