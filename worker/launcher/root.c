#include "worker/launcher/root.h"

#include <glob.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/unit/mount.h"
#include "worker/launcher/locale.h"
#include "worker/launcher/network.h"

#define RESOLVER_FILE_BYTES_MAX (64 * KIB)

#define unavailable(err, ...) error_errno(err, ERR_ISOLATION_UNAVAILABLE, __VA_ARGS__)

static const char *const folders[] = {
    "dev", "dev/pts", "dev/shm", &ROOT_EMPTY_FOLDER[1], "etc", "tmp", "workspace",
};

/* Each is shown as it is on the host, if it is there. The host's /proc is covered by the run's own,
 * but the kernel lets nobody in a user namespace mount one unless it is present. */
static const char *const from_host[] = {
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/proc",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
};

/* Where distributions keep their CA certificates; never all of /etc/ssl, which holds keys too. */
static const char *const from_host_for_network[] = {
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/pki/tls/certs",
    "/etc/pki/tls/cert.pem",
    "/etc/pki/ca-trust/extracted",
    "/etc/ca-certificates/extracted",
    "/etc/protocols",
    "/etc/services",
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

static int write_etc(const struct identity *identity, struct error *err)
{
    AUTO_FREE char *passwd = string_format("root:x:0:0::/:/usr/sbin/nologin\n"
                                           "run:x:%u:%u::/tmp:/bin/sh\n"
                                           "nobody:x:65534:65534::/:/usr/sbin/nologin\n",
                                           identity->uid, identity->gid);
    AUTO_FREE char *group =
        string_format("root:x:0:\nrun:x:%u:\nnogroup:x:65534:\n", identity->gid);
    const char *const files[][2] = {
        { "etc/passwd", passwd },
        { "etc/group", group },
        { &ROOT_EMPTY_FILE[1], "" },
        { "etc/hosts", "127.0.0.1 localhost runfleet\n::1 localhost\n" },
        { "etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n" },
    };
    for (size_t i = 0; i < ARRAY_LENGTH(files); i++)
        if (file_create(AT_FDCWD, files[i][0], 0644, slice_of(files[i][1]), err) < 0)
            return error_wrap(err, ERR_ISOLATION_UNAVAILABLE, "the sandbox's root");
    return 0;
}

static int populate(const struct strings *extra_paths, const struct identity *identity,
                    struct error *err)
{
    for (size_t i = 0; i < ARRAY_LENGTH(folders); i++)
        if (mkdir(folders[i], 0755) < 0)
            return unavailable(err, "create /%s in the sandbox", folders[i]);
    for (size_t i = 0; i < ARRAY_LENGTH(links); i++)
        if (symlink(links[i][1], links[i][0]) < 0)
            return unavailable(err, "create /%s in the sandbox", links[i][0]);
    for (size_t i = 0; i < ARRAY_LENGTH(from_host); i++) {
        bool at_top = path_last(from_host[i]) == from_host[i] + 1;
        if (show(from_host[i], at_top && !text_equal(from_host[i], "/usr")) < 0)
            return unavailable(err, "show %s in the sandbox", from_host[i]);
    }
    for (size_t i = 0; i < extra_paths->count; i++)
        if (show(extra_paths->items[i], false) < 0)
            return unavailable(err, "show %s in the sandbox", extra_paths->items[i]);
    return write_etc(identity, err);
}

static int populate_for_network(struct error *err)
{
    for (size_t i = 0; i < ARRAY_LENGTH(from_host_for_network); i++)
        if (show(from_host_for_network[i], false) < 0)
            return unavailable(err, "show %s in the sandbox", from_host_for_network[i]);

    AUTO_BUFFER struct buffer hosts_own = { 0 };
    if (file_read(AT_FDCWD, "/etc/resolv.conf", RESOLVER_FILE_BYTES_MAX, &hosts_own, err) < 0)
        buffer_truncate(&hosts_own, 0); /* A host need not have one. */
    AUTO_FREE char *resolver = network_resolver_file(buffer_text(&hosts_own));
    if (file_create(AT_FDCWD, "etc/resolv.conf", 0644, slice_of(resolver), err) < 0)
        return error_wrap(err, ERR_ISOLATION_UNAVAILABLE, "the sandbox's root");
    return 0;
}

int root_build(const char *staging, const struct strings *extra_paths, bool for_network,
               const struct identity *identity, struct root *ret_root, struct error *err)
{
    AUTO_CLOSE int home = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    if (home < 0 || unshare(CLONE_NEWNS) < 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return unavailable(err, "make a mount namespace (a container needs CAP_SYS_ADMIN for it)");
    if (mount("root", staging, "tmpfs", MS_NOSUID, "mode=755,size=1m") < 0 || chdir(staging) < 0)
        return unavailable(err, "mount the sandbox's root");
    AUTO_CLOSE int writable = open_tree(AT_FDCWD, ".", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (writable < 0)
        return unavailable(err, "clone a mount (that takes Linux 5.12)");
    if (populate(extra_paths, identity, err) < 0 || (for_network && populate_for_network(err) < 0))
        return -1;
    if (!for_network && locale_add_archive() < 0) /* Beside a network, it would save nothing. */
        return unavailable(err, "give the sandbox its locale");

    struct mount_attr sealed = { .attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID };
    if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
        return unavailable(err, "enter the sandbox's root");
    if (mount_setattr(AT_FDCWD, "/", AT_RECURSIVE, &sealed, sizeof sealed) < 0)
        return unavailable(err, "make the sandbox's root read-only (that takes Linux 5.12)");

    AUTO_CLOSE int inside = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    if (inside < 0 || setns(home, CLONE_NEWNS) < 0)
        return unavailable(err, "leave the sandbox's root");
    *ret_root = (struct root){ fd_take(&inside), fd_take(&writable) };
    return 0;
}

/* Only what looks like an installation is shown: the prefix of ~/bin/python is a home folder. */
static bool is_installation(const char *prefix)
{
    AUTO_FREE char *pattern = string_format("%s/{lib/python*,pyvenv.cfg}", prefix);
    glob_t found;
    bool any = glob(pattern, GLOB_BRACE, NULL, &found) == 0;
    globfree(&found);
    return any && !text_equal(prefix, "/");
}

static int add_prefix(const char *program, struct strings *extra_paths, struct error *err)
{
    AUTO_FREE char *folder = path_parent(program);
    AUTO_FREE char *prefix = path_parent(folder);
    if (path_within(folder, "/usr") || text_equal(folder, "/bin") ||
        strings_contain(extra_paths, prefix))
        return 0;
    if (!is_installation(prefix) || path_within(prefix, "/tmp") ||
        mount_check_target(prefix, err) < 0 || path_within(prefix, WORKSPACE_PATH))
        return error_set(err, ERR_USAGE,
                         "--python: %s cannot be shown in the sandbox; name the interpreter in the "
                         "bin folder of an installation or a virtual environment, outside /tmp",
                         prefix);
    strings_add(extra_paths, prefix);
    return 0;
}

int root_find_python(const char *python, struct strings *extra_paths, struct error *err)
{
    AUTO_FREE char *real = realpath(python, NULL);
    if (add_prefix(python, extra_paths, err) < 0)
        return -1;
    return real ? add_prefix(real, extra_paths, err) : 0;
}
