#include "worker/sandbox/filesystem/attachments.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/path.h"

static int clone_source(const struct source *source)
{
    uint64_t read_only = source->mode == MOUNT_READ ? MOUNT_ATTR_RDONLY : 0;
    return source_clone(source->fd, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | read_only);
}

/* Shows the files of the mount's owner as the run's, and stores the run's as the owner's. */
static int map_owner(int mount_fd, struct identity *identity)
{
    struct stat status;
    if (!identity->is_own)
        return 0;
    int mapper =
        fstat(mount_fd, &status) < 0 ? -1 : identity_mapper(identity, status.st_uid, status.st_gid);
    if (mapper < 0)
        return -1;
    struct mount_attr attributes = { .attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (unsigned)mapper };
    return mount_setattr(mount_fd, "", AT_EMPTY_PATH, &attributes, sizeof attributes);
}

int attachment_make_point(int top_fd, const char *target, int mount_fd)
{
    struct stat status;
    if (fstat(mount_fd, &status) < 0)
        return -1;
    if (S_ISDIR(status.st_mode))
        return folder_open_beneath(top_fd, target, true);

    AUTO_FREE char *parent = path_parent(target);
    AUTO_CLOSE int parent_fd = folder_open_beneath(top_fd, parent, true);
    if (parent_fd < 0)
        return -1;
    return openat(parent_fd, path_last(target), O_RDONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644);
}

/* Notes the first component that is new, as removing it undoes the rest. */
static int add_mount_point(const struct root *root, const char *target, int mount_fd,
                           struct attachments *attachments)
{
    for (const char *end = target; *end;) {
        end = strchrnul(end + 1, '/');
        AUTO_FREE char *prefix = memory_copy(target + 1, (size_t)(end - target) - 1);
        if (faccessat(root->writable_fd, prefix, F_OK, 0) < 0) {
            strings_add(&attachments->mount_points, prefix);
            break;
        }
    }
    AUTO_CLOSE int point = attachment_make_point(root->writable_fd, target, mount_fd);
    return point < 0 ? -1 : 0;
}

static int open_mount(const struct attachment_sources *sources, const struct sandbox_spec *spec,
                      size_t index, struct attachments *attachments, struct error *err)
{
    const char *target = spec->mount_targets.items[index];
    struct attached *mount = &attachments->mounts[attachments->mount_count++];
    mount->fd = -1;
    if (source_open(&sources->rules, spec, index, &mount->source, err) < 0)
        return -1;
    int fd = mount->fd = clone_source(&mount->source);
    if (fd < 0)
        return error_unavailable(err, "mount %s", mount->source.path);

    if (mount->source.mode != MOUNT_READ && map_owner(fd, sources->identity) < 0)
        return error_unavailable(
            err,
            "mount %s for writing, which takes a file system with id-mapped "
            "mounts, such as ext4, XFS or Btrfs, and in a container CAP_SYS_PTRACE",
            mount->source.path);
    /* Each run mounts its own /workspace and /tmp, so init makes the mount points there. */
    if (!path_within(target, WORKSPACE_PATH) && !path_within(target, "/tmp") &&
        add_mount_point(sources->root, target, fd, attachments) < 0)
        return error_unavailable(err, "make the mount point %s", target);
    return 0;
}

int attachments_open(const struct attachment_sources *sources, const struct sandbox_spec *spec,
                     struct attachments *attachments, struct error *err)
{
    *attachments = (struct attachments){ .tree_fd = -1 };
    if (*spec->tree) {
        DONE(source_done) struct source tree = { 0 };
        if (source_open_tree(&sources->rules, spec->tree, &tree, err) < 0)
            return -1;
        attachments->tree_fd = clone_source(&tree);
        if (attachments->tree_fd < 0)
            return error_unavailable(err, "mount the run's files from %s", tree.path);
        attachments->tree_is_theirs = map_owner(attachments->tree_fd, sources->identity) == 0;
    }
    attachments->mounts = memory_zeroed(spec->mount_sources.count + 1, sizeof(struct attached));
    for (size_t i = 0; i < spec->mount_sources.count; i++)
        if (open_mount(sources, spec, i, attachments, err) < 0)
            return -1;
    return 0;
}

void attachments_close(struct attachments *attachments, const struct root *root)
{
    fd_close(&attachments->tree_fd);
    for (size_t i = 0; i < attachments->mount_count; i++) {
        fd_close(&attachments->mounts[i].fd);
        source_done(&attachments->mounts[i].source);
    }
    free(TAKE(attachments->mounts));
    for (size_t i = 0; i < attachments->mount_points.count; i++)
        folder_remove(root->writable_fd, attachments->mount_points.items[i]);
    strings_done(&attachments->mount_points);
}
