#include "worker/sandbox/isolation/reserve.h"

#include <ctype.h>
#include <stdlib.h>

#include "shared/base/file.h"
#include "shared/base/text.h"

#define RESERVE_BYTES_MAX (128 * MIB)
#define RESERVES_IN_LIMIT 4
/* For no limit, v2 says "max", and v1 a number above this. */
#define NO_LIMIT (INT64_MAX / 2)

int64_t reserve_share_of_runs(int64_t limit_bytes)
{
    int64_t reserve = limit_bytes / RESERVES_IN_LIMIT;
    return limit_bytes -
           (reserve < (int64_t)RESERVE_BYTES_MAX ? reserve : (int64_t)RESERVE_BYTES_MAX);
}

/* The lowest of that cgroup and those above it, as far up as they have the file. */
static int64_t lowest_limit(int cgroup_fd, const char *file)
{
    struct error absent;
    AUTO_BUFFER struct buffer text = { 0 };
    if (file_read(cgroup_fd, file, KIB, &text, &absent) < 0)
        return NO_LIMIT;
    const char *digits = buffer_text(&text);
    int64_t own = isdigit((unsigned char)*digits) ? strtoll(digits, NULL, 10) : NO_LIMIT;
    AUTO_CLOSE int parent_fd = openat(cgroup_fd, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
    int64_t above = parent_fd < 0 ? NO_LIMIT : lowest_limit(parent_fd, file);
    return own < above ? own : above;
}

int reserve_keep(const struct cgroups *cgroups)
{
    const char *file = cgroups->hierarchies == 1 ? "memory.max" : "memory.limit_in_bytes";
    int64_t limit = lowest_limit(cgroups->own_fds[CONTROLLER_MEMORY], file);
    if (limit >= NO_LIMIT)
        return 0;
    return file_overwrite(cgroups->bases[CONTROLLER_MEMORY].fd, file,
                          text_of_integer(reserve_share_of_runs(limit)).text);
}
