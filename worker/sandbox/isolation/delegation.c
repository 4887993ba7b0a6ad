#include "worker/sandbox/isolation/delegation.h"

#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/text.h"

#define LEAF "runfleet-main"
/* A process that forks while it is moved may leave a child behind. */
#define ROUNDS_MAX 16

int delegation_enable(int cgroup_fd)
{
    return file_overwrite(cgroup_fd, "cgroup.subtree_control", "+memory +cpu +pids");
}

static void list_members(int cgroup_fd, struct strings *pids)
{
    AUTO_BUFFER struct buffer text = { 0 };
    struct error ignored; /* Enabling the controllers then fails, with the cause that counts. */
    if (file_read(cgroup_fd, "cgroup.procs", MIB, &text, &ignored) == 0)
        strings_add_split(pids, buffer_text(&text), '\n');
}

static void move_all(int cgroup_fd, const char *procs, const struct strings *pids)
{
    for (size_t i = 0; i < pids->count; i++)
        file_overwrite(cgroup_fd, procs, pids->items[i]);
}

static int vacate(int cgroup_fd, bool is_top, pid_t worker)
{
    if (mkdirat(cgroup_fd, LEAF, 0755) < 0 && errno != EEXIST)
        return -1;

    AUTO_STRINGS struct strings moved = { 0 };
    strings_add_owned(&moved, string_format("%d", getpid()));
    if (worker > 0)
        strings_add_owned(&moved, string_format("%d", worker));
    for (int round = 0; round < (is_top ? ROUNDS_MAX : 1); round++) {
        if (is_top)
            list_members(cgroup_fd, &moved);
        move_all(cgroup_fd, LEAF "/cgroup.procs", &moved);
        if (delegation_enable(cgroup_fd) == 0)
            return 0;
    }

    int cause = errno;
    move_all(cgroup_fd, "cgroup.procs", &moved);
    unlinkat(cgroup_fd, LEAF, AT_REMOVEDIR);
    errno = cause;
    return -1;
}

int delegation_take(const char *own, bool is_top, pid_t worker, char **ret_path, struct error *err)
{
    AUTO_FREE char *path = text_equal(path_last(own), LEAF) ? path_parent(own) : string_copy(own);
    AUTO_CLOSE int fd = folder_open(AT_FDCWD, path);
    if (fd >= 0 &&
        (delegation_enable(fd) == 0 || (errno == EBUSY && vacate(fd, is_top, worker) == 0))) {
        *ret_path = TAKE(path);
        return 0;
    }
    if (errno == EBUSY)
        return error_set(err, ERR_ISOLATION_UNAVAILABLE,
                         "cannot make cgroups in %s, as other processes share it", path);
    if (errno == EROFS)
        return error_set(err, ERR_ISOLATION_UNAVAILABLE,
                         "cannot make cgroups in %s, which a container must mount writable", path);
    return error_unavailable(err, "make a cgroup in %s", path);
}
