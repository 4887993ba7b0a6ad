#include "worker/sandbox/filesystem/root.h"

#include <limits.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "worker/sandbox/filesystem/etc_copy.h"
#include "worker/sandbox/filesystem/limits_view.h"
#include "worker/sandbox/filesystem/locale.h"
#include "worker/sandbox/filesystem/shown.h"
#include "worker/sandbox/network/network.h"

static const char *const folders[] = {
    "dev", "dev/pts", "dev/shm", &ROOT_EMPTY_FOLDER[1], &ETC_OF_SLOT[1], "etc", "tmp", "workspace",
};

/* Each is shown as it is on the host, if it is there. The host's /proc is covered by the run's own,
 * but the kernel lets nobody in a user namespace mount one unless it is present. */
static const char *const from_host[] = {
    "/usr",      "/bin",      "/sbin",       "/lib",           "/lib32",
    "/lib64",    "/libx32",   "/proc",       ETC_ALTERNATIVES, "/dev/null",
    "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom",   "/dev/tty",
};

static const char *const links[][2] = {
    { "dev/fd", "/proc/self/fd" },       { "dev/ptmx", "pts/ptmx" },
    { "dev/stdin", "/proc/self/fd/0" },  { "dev/stdout", "/proc/self/fd/1" },
    { "dev/stderr", "/proc/self/fd/2" },
};

static int copy_link(const char *path)
{
    char target[PATH_MAX] = "";
    return readlink(path, target, sizeof target - 1) < 0 ? -1 : symlink(target, path + 1);
}

/* The working directory is the new tree's top. Every mount here is copied for every run, so a link
 * or a device is made anew where that is possible. */
static int show(const char *path, bool keep_link)
{
    const char *inner = path + 1;
    struct stat status;
    if ((keep_link ? lstat(path, &status) : stat(path, &status)) < 0)
        return errno == ENOENT ? 0 : -1;
    if (S_ISLNK(status.st_mode))
        return copy_link(path);

    AUTO_FREE char *parent = path_parent(inner);
    AUTO_CLOSE int parent_fd = folder_open_beneath(AT_FDCWD, parent, true);
    if (parent_fd < 0)
        return -1;
    if (S_ISCHR(status.st_mode) && mknod(inner, S_IFCHR | 0666, status.st_rdev) == 0)
        return chmod(inner, 0666);
    AUTO_CLOSE int point = S_ISDIR(status.st_mode)
                               ? folder_open_beneath(AT_FDCWD, inner, true)
                               : open(inner, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    return point < 0 ? -1 : mount(path, inner, NULL, MS_BIND | MS_REC, NULL);
}

static int write_own_files(const struct identity *identity, bool for_network, struct error *err)
{
    AUTO_FREE char *passwd = string_format("root:x:0:0::/:/usr/sbin/nologin\n"
                                           "run:x:%u:%u::/tmp:/bin/sh\n"
                                           "nobody:x:65534:65534::/:/usr/sbin/nologin\n",
                                           identity->uid, identity->gid);
    AUTO_FREE char *group =
        string_format("root:x:0:\nrun:x:%u:\nnogroup:x:65534:\n", identity->gid);
    AUTO_FREE char *resolver =
        for_network ? network_make_resolver_file(&(struct strings){ 0 }) : string_copy("");
    const char *const files[][2] = {
        { ROOT_EMPTY_FILE, "" },
        { ETC_OF_SLOT "/passwd", passwd },
        { ETC_OF_SLOT "/group", group },
        { ETC_OF_SLOT "/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n" },
        { ETC_OF_SLOT "/resolv.conf", resolver },
    };
    for (size_t i = 0; i < ARRAY_LENGTH(files); i++)
        if (file_create(AT_FDCWD, files[i][0] + 1, 0644, slice_of(files[i][1]), err) < 0)
            return error_wrap(err, ERR_ISOLATION_UNAVAILABLE, "the sandbox's root");
    return 0;
}

/* What lies in /etc is in the copy of it. */
static int show_each(const struct strings *paths, struct error *err)
{
    for (size_t i = 0; i < paths->count; i++)
        if (!path_within(paths->items[i], "/etc") && show(paths->items[i], false) < 0)
            return error_unavailable(err, "show %s in the sandbox", paths->items[i]);
    return 0;
}

static int populate(const struct root_parts *parts, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LENGTH(folders); i++)
        if (mkdir(folders[i], 0755) < 0)
            return error_unavailable(err, "create /%s in the sandbox", folders[i]);
    for (size_t i = 0; i < ARRAY_LENGTH(links); i++)
        if (symlink(links[i][1], links[i][0]) < 0)
            return error_unavailable(err, "create /%s in the sandbox", links[i][0]);
    if (move_mount(parts->etc_fd, "", AT_FDCWD, "etc", MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return error_unavailable(err, "mount the sandbox's /etc");
    if (limits_view_add(parts->cgroup) < 0)
        return error_unavailable(err, "show the sandbox its limits in /sys");
    for (size_t i = 0; i < ARRAY_LENGTH(from_host); i++) {
        bool at_top = path_last(from_host[i]) == from_host[i] + 1;
        if (show(from_host[i], at_top && !text_equal(from_host[i], "/usr")) < 0)
            return error_unavailable(err, "show %s in the sandbox", from_host[i]);
    }
    if (show_each(parts->shown, err) < 0 || show_each(parts->python_prefixes, err) < 0)
        return -1;
    return write_own_files(parts->identity, parts->for_network, err);
}

int root_build(const struct root_parts *parts, struct root *ret_root, struct error *err)
{
    AUTO_CLOSE int home = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    if (home < 0 || unshare(CLONE_NEWNS) < 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_unavailable(err,
                                 "make a mount namespace (a container needs CAP_SYS_ADMIN for it)");
    const char *staging = parts->staging;
    if (mount("root", staging, "tmpfs", MS_NOSUID, "mode=755,size=1m") < 0 || chdir(staging) < 0)
        return error_unavailable(err, "mount the sandbox's root");
    AUTO_CLOSE int writable = open_tree(AT_FDCWD, ".", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (writable < 0)
        return error_unavailable(err, "clone a mount (that takes Linux 5.12)");
    if (populate(parts, err) < 0)
        return -1;
    if (!parts->for_network && locale_add_archive() < 0) /* Beside a network, it saves nothing. */
        return error_unavailable(err, "give the sandbox its locale");

    struct mount_attr sealed = { .attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID };
    if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
        return error_unavailable(err, "enter the sandbox's root");
    if (mount_setattr(AT_FDCWD, "/", AT_RECURSIVE, &sealed, sizeof sealed) < 0)
        return error_unavailable(err, "make the sandbox's root read-only (that takes Linux 5.12)");

    AUTO_CLOSE int inside = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    if (inside < 0 || setns(home, CLONE_NEWNS) < 0)
        return error_unavailable(err, "leave the sandbox's root");
    *ret_root =
        (struct root){ .namespace_fd = fd_take(&inside), .writable_fd = fd_take(&writable) };
    return 0;
}

int root_set_cores(struct root *root, int64_t cores, struct error *err)
{
    if (cores != root->cores && limits_view_set_cores(root->writable_fd, cores) < 0)
        return error_unavailable(err, "show the run its cores");
    root->cores = cores;
    return 0;
}
