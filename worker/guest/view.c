/* The file system as one run sees it. All that it can write lies in one tmpfs, so that one size
 * limits it. That is mounted on /workspace, and then covered by a folder of its own. */
#include <inttypes.h>
#include <linux/openat2.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "worker/guest/guest.h"

#define SCRATCH WORKSPACE_PATH
#define LAYERS "lowerdir=" SCRATCH "/files,upperdir=" SCRATCH "/changes,workdir=" SCRATCH "/work"
#define BYTES_PER_INODE 4096
#define INODES_LEAST 1024

#define unavailable(err, ...) error_errno(err, ERR_ISOLATION_UNAVAILABLE, __VA_ARGS__)

static int make_own(const char *folder, const struct identity *identity)
{
    if (mkdir(folder, 0755) < 0)
        return -1;
    return identity->is_own ? chown(folder, identity->uid, identity->gid) : 0;
}

static int bind_folder(const char *source, const char *target)
{
    return mount(source, target, NULL, MS_BIND, NULL);
}

static int mount_scratch(const struct guest *guest, struct error *err)
{
    char options[96];
    snprintf(options, sizeof options, "mode=755,size=%" PRId64 ",nr_inodes=%" PRId64,
             guest->spec->disk_bytes, guest->spec->disk_bytes / BYTES_PER_INODE + INODES_LEAST);
    if (mount("scratch", SCRATCH, "tmpfs", MS_NOSUID | MS_NODEV, options) < 0)
        return unavailable(err, "mount the run's tmpfs");

    if (make_own(SCRATCH "/tmp", guest->identity) < 0 ||
        make_own(SCRATCH "/shm", guest->identity) < 0 ||
        make_own(SCRATCH "/changes", guest->identity) < 0) {
        error_record(err, ERR_ISOLATION_UNAVAILABLE, errno, "give the run its folders");
        if (errno == EINVAL)
            error_append(err, ". This host has no user id %u; choose others with --first-uid",
                         guest->identity->uid);
        return -1;
    }
    if (bind_folder(SCRATCH "/tmp", "/tmp") < 0 || bind_folder(SCRATCH "/shm", "/dev/shm") < 0)
        return unavailable(err, "mount /tmp and /dev/shm");
    return 0;
}

static int mount_workspace(const struct guest *guest, int *ret_files_fd, struct error *err)
{
    const struct attachments *attachments = guest->attachments;
    if (attachments->tree_fd >= 0) {
        if (mkdir(SCRATCH "/files", 0755) < 0 || mkdir(SCRATCH "/work", 0755) < 0 ||
            move_mount(attachments->tree_fd, "", AT_FDCWD, SCRATCH "/files",
                       MOVE_MOUNT_F_EMPTY_PATH) < 0)
            return unavailable(err, "mount the unit's files");
        const char *options =
            guest->identity->is_own ? LAYERS ",redirect_dir=on" : LAYERS ",userxattr";
        if (attachments->tree_is_theirs &&
            mount("workspace", WORKSPACE_PATH, "overlay", MS_NOSUID | MS_NODEV, options) == 0)
            return 0;
        *ret_files_fd = folder_open(AT_FDCWD, SCRATCH "/files");
        if (*ret_files_fd < 0)
            return unavailable(err, "open the unit's files");
    }
    return bind_folder(SCRATCH "/changes", WORKSPACE_PATH) < 0
               ? unavailable(err, "mount /workspace")
               : 0;
}

int view_mount(const struct guest *guest, int *ret_files_fd, struct error *err)
{
    if (setns(guest->root->namespace_fd, CLONE_NEWNS) < 0 || unshare(CLONE_NEWNS) < 0)
        return unavailable(err, "enter the run's mount namespace");
    if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, "hidepid=ptraceable") < 0)
        return unavailable(err, "mount /proc (a container must leave its own /proc unmasked)");
    if (mount_scratch(guest, err) < 0)
        return -1;
    return mount_workspace(guest, ret_files_fd, err);
}

static int attach(int mount_fd, int point_fd)
{
    if (mount_fd < 0 || point_fd < 0)
        return -1;
    return move_mount(mount_fd, "", point_fd, "",
                      MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}

static int make_read_only(const char *path)
{
    struct open_how how = {
        .flags = O_PATH | O_CLOEXEC,
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS,
    };
    AUTO_CLOSE int top = folder_open(AT_FDCWD, WORKSPACE_PATH);
    AUTO_CLOSE int point = (int)syscall(SYS_openat2, top, path, &how, sizeof how);
    if (point < 0)
        return -1;
    AUTO_CLOSE int copy = open_tree(point, "", AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    struct mount_attr attributes = { .attr_set = MOUNT_ATTR_RDONLY };
    if (copy < 0 || mount_setattr(copy, "", AT_EMPTY_PATH, &attributes, sizeof attributes) < 0)
        return -1;
    return attach(copy, point);
}

int view_attach(const struct guest *guest, struct error *err)
{
    const struct sandbox_spec *spec = guest->spec;
    for (size_t i = 0; i < guest->attachments->mount_count; i++) {
        int mount_fd = guest->attachments->mount_fds[i];
        AUTO_CLOSE int top = folder_open(AT_FDCWD, "/");
        AUTO_CLOSE int point = attachment_make_point(top, spec->mount_targets.items[i], mount_fd);
        if (attach(mount_fd, point) < 0)
            return unavailable(err, "mount on %s", spec->mount_targets.items[i]);
    }
    for (size_t i = 0; i < spec->read_only_paths.count; i++)
        if (make_read_only(spec->read_only_paths.items[i]) < 0)
            return unavailable(err, "make %s read-only", spec->read_only_paths.items[i]);
    return 0;
}
