#include "worker/sandbox/docker/guest/inspect.h"

#include <mntent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "worker/sandbox/guest/descendants.h"

#define CGROUPS "/sys/fs/cgroup/"

static struct mount_status look_at(const char *path)
{
    struct stat status;
    struct statfs home;
    if (stat(path, &status) < 0 || statfs(path, &home) < 0)
        return (struct mount_status){ 0 };
    return (struct mount_status){ status.st_dev, status.st_ino, home.f_type,
                                  (home.f_flags & ST_RDONLY) != 0, access(path, W_OK) == 0 };
}

struct buffer inspect_paths(struct slice paths)
{
    struct buffer statuses = { 0 };
    for (const char *end; (end = memchr(paths.data, '\0', paths.size));) {
        const struct mount_status seen = look_at(paths.data);
        buffer_add(&statuses, &seen, sizeof seen);
        paths = slice_from(paths, (size_t)(end - paths.data) + 1);
    }
    return statuses;
}

/* The number after `label` in whichever of the two files there is, or 0. */
static int64_t read_counter(const char *v1_path, const char *v2_path, const char *label)
{
    AUTO_BUFFER struct buffer text = { 0 };
    struct error err;
    if (file_read(AT_FDCWD, v1_path, 4 * KIB, &text, &err) < 0)
        file_read(AT_FDCWD, v2_path, 4 * KIB, &text, &err);
    const char *found = strstr(buffer_text(&text), label);
    return found ? strtoll(found + strlen(label), NULL, 10) : 0;
}

/* cgroup v1 counts each charge that met the limit, even if dropping caches then made room. */
static int64_t count_memory_refusals(void)
{
    return read_counter(CGROUPS "memory/memory.failcnt", "", "") +
           read_counter(CGROUPS "memory/memory.memsw.failcnt", "", "") +
           read_counter("", CGROUPS "memory.events", "\noom ");
}

static int64_t find_full_tmpfs(void)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    int64_t largest = 0;
    for (const struct mntent *mount; table && (mount = getmntent(table));) {
        struct statfs room;
        if (strcmp(mount->mnt_type, "tmpfs") != 0 || statfs(mount->mnt_dir, &room) < 0)
            continue;
        int64_t size = (int64_t)room.f_blocks * room.f_bsize;
        if ((room.f_bavail == 0 || (room.f_files > 0 && room.f_ffree == 0)) && size > largest)
            largest = size;
    }
    if (table)
        endmntent(table);
    return largest;
}

struct guest_usage inspect_usage(void)
{
    struct rusage steps = { 0 };
    getrusage(RUSAGE_CHILDREN, &steps);
    /* The peak of a container that serves many runs may be another's. */
    int64_t peak = getpid() == 1 ? read_counter(CGROUPS "memory/memory.max_usage_in_bytes",
                                                CGROUPS "memory.peak", "")
                                 : 0;
    return (struct guest_usage){
        descendants_cpu_us(&steps),
        peak > 0 ? peak : steps.ru_maxrss * (int64_t)KIB,
        read_counter(CGROUPS "memory/memory.oom_control", CGROUPS "memory.events", "oom_kill "),
        count_memory_refusals(),
        read_counter(CGROUPS "pids/pids.events", CGROUPS "pids.events", "max "),
        find_full_tmpfs(),
    };
}
