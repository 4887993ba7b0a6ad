#include "worker/sandbox/isolation/reserve.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/text.h"
#include "worker/sandbox/isolation/cgroup_path.h"

#define RESERVE_BYTES_MAX (128 * MIB)
#define HOST_RESERVE_BYTES_MAX (1024 * MIB)
#define RESERVES_IN_LIMIT 4
/* Were the runs' cgroup no larger than their limits, it would fill before a run met its own, and
 * the host would be blamed for a run that takes too much. */
#define MARGIN_BYTES_MAX (16 * MIB)
#define MARGINS_IN_LIMIT 16
/* For no limit, v2 says "max", and v1 a number above this. */
#define NO_LIMIT (INT64_MAX / 2)
#define V1_INHERITED_LIMIT "\nhierarchical_memory_limit "

static int64_t lower(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

int64_t reserve_share_of_runs(int64_t limit_bytes)
{
    return limit_bytes - lower(limit_bytes / RESERVES_IN_LIMIT, RESERVE_BYTES_MAX);
}

int64_t reserve_share_of_host(int64_t host_bytes)
{
    return host_bytes - lower(host_bytes / RESERVES_IN_LIMIT, HOST_RESERVE_BYTES_MAX);
}

/* The number that follows `label` in one of a cgroup's files. */
static int64_t read_limit(int cgroup_fd, const char *file, const char *label)
{
    AUTO_BUFFER struct buffer text = { 0 };
    if (file_read(cgroup_fd, file, 16 * KIB, &text, &(struct error){ 0 }) < 0)
        return NO_LIMIT;
    const char *line = strstr(buffer_text(&text), label);
    const char *digits = line ? line + strlen(label) : "";
    return isdigit((unsigned char)*digits) ? strtoll(digits, NULL, 10) : NO_LIMIT;
}

/* A v2 cgroup has no memory.max unless its parent hands the controller down, and is limited by its
 * ancestors all the same. */
static int64_t lowest_v2_limit(int cgroup_fd)
{
    if (faccessat(cgroup_fd, "cgroup.procs", F_OK, 0) < 0)
        return NO_LIMIT;
    AUTO_CLOSE int parent_fd = openat(cgroup_fd, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return lower(read_limit(cgroup_fd, "memory.max", ""), lowest_v2_limit(parent_fd));
}

/* Of that cgroup and those above it. On v1 the kernel tells, even of those out of sight. */
static int64_t lowest_limit(int cgroup_fd, bool is_v1)
{
    return is_v1 ? read_limit(cgroup_fd, "memory.stat", V1_INHERITED_LIMIT)
                 : lowest_v2_limit(cgroup_fd);
}

int64_t reserve_share_in_cgroup(const char *memberships, const char *mounts, int64_t host_bytes)
{
    AUTO_FREE char *v1 = cgroup_own_path(memberships, mounts, "memory");
    AUTO_FREE char *v2 = cgroup_own_path(memberships, mounts, "");
    AUTO_CLOSE int fd = v1 || v2 ? folder_open(AT_FDCWD, v1 ? v1 : v2) : -1;
    int64_t limit = lowest_limit(fd, v1);
    int64_t margin = lower(limit / MARGINS_IN_LIMIT, MARGIN_BYTES_MAX);
    return lower(reserve_share_of_runs(limit) - margin, reserve_share_of_host(host_bytes));
}

int64_t reserve_share_here(void)
{
    AUTO_BUFFER struct buffer memberships = { 0 };
    AUTO_BUFFER struct buffer mounts = { 0 };
    struct error ignored; /* Without cgroups, only the host limits runs. */
    cgroup_read_own(&memberships, &mounts, &ignored);
    return reserve_share_in_cgroup(buffer_text(&memberships), buffer_text(&mounts),
                                   (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
}

int reserve_keep(const struct cgroups *cgroups)
{
    bool is_v1 = cgroups->hierarchies > 1;
    int64_t limit = lowest_limit(cgroups->own_fds[CONTROLLER_MEMORY], is_v1);
    if (limit >= NO_LIMIT)
        return 0;
    return file_overwrite(cgroups->bases[CONTROLLER_MEMORY].fd,
                          is_v1 ? "memory.limit_in_bytes" : "memory.max",
                          text_of_integer(reserve_share_of_runs(limit)).text);
}
