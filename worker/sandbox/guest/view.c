/* The file system as one run sees it. All that it can write lies in one tmpfs, so that one size
 * limits it. That is mounted on /workspace, and then covered by a folder of its own. */
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "worker/sandbox/filesystem/limits_view.h"
#include "worker/sandbox/guest/guest.h"

#define SCRATCH WORKSPACE_PATH
#define LAYERS "lowerdir=" SCRATCH "/files,upperdir=" SCRATCH "/changes,workdir=" SCRATCH "/work"
#define TERMINALS_MAX "64"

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
        return error_unavailable(err, "mount the run's tmpfs");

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
        return error_unavailable(err, "mount /tmp and /dev/shm");
    return 0;
}

static int mount_workspace(const struct guest *guest, int *ret_files_fd, int *ret_changes_fd,
                           struct error *err)
{
    const struct attachments *attachments = guest->attachments;
    if (attachments->tree_fd >= 0) {
        if (mkdir(SCRATCH "/files", 0755) < 0 || mkdir(SCRATCH "/work", 0755) < 0 ||
            move_mount(attachments->tree_fd, "", AT_FDCWD, SCRATCH "/files",
                       MOVE_MOUNT_F_EMPTY_PATH) < 0)
            return error_unavailable(err, "mount the unit's files");
        const char *options =
            guest->identity->is_own ? LAYERS ",redirect_dir=on" : LAYERS ",userxattr";
        AUTO_CLOSE int changes_fd = folder_open(AT_FDCWD, SCRATCH "/changes");
        if (attachments->tree_is_theirs &&
            mount("workspace", WORKSPACE_PATH, "overlay", MS_NOSUID | MS_NODEV, options) == 0) {
            *ret_changes_fd = fd_take(&changes_fd);
            return 0;
        }
        *ret_files_fd = folder_open(AT_FDCWD, SCRATCH "/files");
        if (*ret_files_fd < 0)
            return error_unavailable(err, "open the unit's files");
    }
    return bind_folder(SCRATCH "/changes", WORKSPACE_PATH) < 0
               ? error_unavailable(err, "mount /workspace")
               : 0;
}

int view_mount(const struct guest *guest, int *ret_files_fd, int *ret_changes_fd, struct error *err)
{
    AUTO_CLOSE int cgroup_fd = -1;
    if (limits_view_open(guest->cgroup, &cgroup_fd) < 0)
        return error_unavailable(err, "clone the mount of the run's cgroup");
    if (setns(guest->root->namespace_fd, CLONE_NEWNS) < 0 || unshare(CLONE_NEWNS) < 0)
        return error_unavailable(err, "enter the run's mount namespace");
    if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, "hidepid=ptraceable") < 0)
        return error_unavailable(err,
                                 "mount /proc (a container must leave its own /proc unmasked)");
    if (limits_view_attach(guest->cgroup, cgroup_fd) < 0)
        return error_unavailable(err, "mount the run's cgroup");
    if (mount("devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC,
              "newinstance,ptmxmode=666,max=" TERMINALS_MAX) < 0)
        return error_unavailable(err, "mount /dev/pts");
    if (mount_scratch(guest, err) < 0)
        return -1;
    return mount_workspace(guest, ret_files_fd, ret_changes_fd, err);
}

static int attach(int mount_fd, int point_fd)
{
    if (mount_fd < 0 || point_fd < 0)
        return -1;
    return move_mount(mount_fd, "", point_fd, "",
                      MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}

/* Mounts `shown` of the folder `from_fd`, read-only, on `path` of `top_fd`. */
static int cover(int top_fd, const char *path, int from_fd, const char *shown)
{
    AUTO_CLOSE int point = source_open_beneath(top_fd, path);
    AUTO_CLOSE int source = point < 0 ? -1 : source_open_beneath(from_fd, shown);
    AUTO_CLOSE int copy = source < 0 ? -1 : source_clone(source, MOUNT_ATTR_RDONLY);
    return attach(copy, point);
}

/* What has vanished since it was found needs no cover. */
static int cover_all(int mount_fd, const struct strings *paths, const char *shown)
{
    for (size_t i = 0; i < paths->count; i++)
        if (cover(mount_fd, paths->items[i], AT_FDCWD, shown) < 0 && errno != ENOENT)
            return -1;
    return 0;
}

/* The folders that lead to it are the run's, which may have files to put beside it. */
static int make_point(const struct identity *identity, const char *target, int mount_fd)
{
    AUTO_CLOSE int top = folder_open(AT_FDCWD, "/");
    if (!identity->is_own)
        return attachment_make_point(top, target, mount_fd);
    setfsgid(identity->gid);
    setfsuid(identity->uid);
    int point = attachment_make_point(top, target, mount_fd);
    setfsuid(0);
    setfsgid(0);
    return point;
}

int view_attach(const struct guest *guest, struct error *err)
{
    const struct sandbox_spec *spec = guest->spec;
    for (size_t i = 0; i < guest->attachments->mount_count; i++) {
        const struct attached *mount = &guest->attachments->mounts[i];
        AUTO_CLOSE int point = make_point(guest->identity, spec->mount_targets.items[i], mount->fd);
        if (point < 0 && (errno == ENOTDIR || errno == ELOOP || errno == EISDIR))
            return error_set(err, ERR_STAGING_FAILED,
                             "cannot mount on %.300s, as a link, a file or a folder is in the "
                             "way; remove that, or choose another path",
                             spec->mount_targets.items[i]);
        if (attach(mount->fd, point) < 0 ||
            cover_all(mount->fd, &mount->source.covered_files, ROOT_EMPTY_FILE) < 0 ||
            cover_all(mount->fd, &mount->source.covered_folders, ROOT_EMPTY_FOLDER) < 0)
            return error_unavailable(err, "mount on %s", spec->mount_targets.items[i]);
    }
    for (size_t i = 0; i < spec->read_only_paths.count; i++) {
        const char *path = spec->read_only_paths.items[i];
        AUTO_CLOSE int top = folder_open(AT_FDCWD, WORKSPACE_PATH);
        if (cover(top, path, top, path) < 0)
            return error_unavailable(err, "make %s read-only", path);
    }
    return 0;
}

/* The run's own /proc would hide its processes from a root that lacks CAP_SYS_PTRACE. */
int view_open_proc(int *ret_fd, struct error *err)
{
    if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0 ||
        (*ret_fd = folder_open(AT_FDCWD, "/proc")) < 0 || umount2("/proc", MNT_DETACH) < 0)
        return error_unavailable(err, "mount /proc for the kept sandbox's init");
    return 0;
}

bool view_is_full(void)
{
    struct statfs room;
    return statfs(TEMPORARY_PATH, &room) == 0 && (room.f_bavail == 0 || room.f_ffree == 0);
}
