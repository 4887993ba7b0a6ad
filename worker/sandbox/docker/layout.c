#include "worker/sandbox/docker/layout.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/unit/container.h"

#define NOBODY 65534

#define refuse(err, ...) error_set(err, ERR_MOUNT_NOT_ALLOWED, __VA_ARGS__)

static struct layout_mount *find(const struct layout *layout, const char *target)
{
    for (size_t i = 0; i < layout->count; i++)
        if (text_equal(layout->mounts[i].target, target))
            return &layout->mounts[i];
    return NULL;
}

/* The one in which a path lies, or NULL for the image. */
static struct layout_mount *find_holder(const struct layout *layout, const char *path)
{
    struct layout_mount *holder = NULL;
    for (struct layout_mount *mount = layout->mounts; mount < layout->mounts + layout->count;
         mount++)
        if (path_within(path, mount->target) &&
            (!holder || strlen(mount->target) > strlen(holder->target)))
            holder = mount;
    return holder;
}

/* Copies the strings and the descriptor of `mount`. */
static int add(struct layout *layout, struct layout_mount mount, struct error *err)
{
    if (layout->count == LAYOUT_MOUNTS_MAX)
        return refuse(err,
                      "the container would have more than %d mounts; mount less that is blocked",
                      LAYOUT_MOUNTS_MAX);
    if (find(layout, mount.target) || path_within(mount.target, CONTAINER_GUEST_FOLDER))
        return refuse(err, "something else is mounted on %.200s; choose another path",
                      mount.target);
    /* JSON would spell it differently, and the engine would then mount something else. */
    if (!utf8_is_valid(slice_of(mount.target)) || !utf8_is_valid(slice_of(mount.source)))
        return refuse(err, "a name in the mount on %.200s is not UTF-8; rename it", mount.target);
    mount.fd = mount.kind == LAYOUT_BIND ? fcntl(mount.fd, F_DUPFD_CLOEXEC, 0) : -1;
    if (mount.kind == LAYOUT_BIND && fstat(mount.fd, &mount.status) < 0) {
        fd_close(&mount.fd);
        return error_unavailable(err, "mount %.300s", mount.source);
    }
    mount.target = string_copy(mount.target);
    mount.source = string_copy(mount.source);
    layout->mounts[layout->count++] = mount;
    return 0;
}

static int add_tmpfs(struct layout *layout, const char *target, const char *options,
                     struct error *err)
{
    return add(
        layout,
        (struct layout_mount){ LAYOUT_TMPFS, (char *)target, (char *)options, .is_writable = true },
        err);
}

static int add_covers(struct layout *layout, enum layout_kind kind, const char *target,
                      const struct strings *paths, struct error *err)
{
    for (size_t i = 0; i < paths->count; i++) {
        AUTO_FREE char *path = path_join(target, paths->items[i]);
        if (add(layout, (struct layout_mount){ kind, path, .source = "" }, err) < 0)
            return -1;
    }
    return 0;
}

static int add_mount(const struct source_rules *rules, const struct sandbox_spec *spec,
                     size_t index, struct layout *layout, struct error *err)
{
    DONE(source_done) struct source source = { 0 };
    if (source_open(rules, spec, index, &source, err) < 0)
        return -1;
    AUTO_FREE char *target = path_normalise(spec->mount_targets.items[index]);
    const struct layout_mount mount = { LAYOUT_BIND, target, source.path, source.mode != MOUNT_READ,
                                        .fd = source.fd };
    if (add(layout, mount, err) < 0 ||
        add_covers(layout, LAYOUT_EMPTY_FILE, target, &source.covered_files, err) < 0)
        return -1;
    return add_covers(layout, LAYOUT_EMPTY_FOLDER, target, &source.covered_folders, err);
}

static int add_options(const struct json *options, struct layout *layout, struct error *err)
{
    JSON_FOR_EACH(tmpfs, json_get(options, "tmpfs"))
        if (add_tmpfs(layout, json_key(tmpfs), json_string(tmpfs), err) < 0)
            return -1;
    JSON_FOR_EACH(volume, json_get(options, "named_volumes")) {
        const struct layout_mount mount = { LAYOUT_VOLUME, (char *)json_key(volume),
                                            (char *)json_string(volume), .is_writable = true };
        if (add(layout, mount, err) < 0)
            return -1;
    }
    static const char *const scratch[] = { WORKSPACE_PATH, "/tmp" };
    for (size_t i = 0; i < ARRAY_LENGTH(scratch); i++)
        if (!find(layout, scratch[i]) && add_tmpfs(layout, scratch[i], "", err) < 0)
            return -1;
    return 0;
}

/* It is mounted from where its content comes from: a mount, or else the unit's files. */
static int add_read_only(struct layout *layout, const char *given, struct error *err)
{
    AUTO_FREE char *inner = path_normalise(given);
    if (!inner || inner[0] == '/')
        return error_set(err, ERR_ISOLATION_UNAVAILABLE, "the backend got a malformed plan");
    AUTO_FREE char *target = path_join(WORKSPACE_PATH, inner);
    struct layout_mount *holder = find_holder(layout, target);
    if (!holder->is_writable)
        return 0;
    bool is_whole = text_equal(holder->target, target);
    if (is_whole && holder->kind != LAYOUT_TMPFS) {
        holder->is_writable = false;
        return 0;
    }

    bool in_mount = holder->kind == LAYOUT_BIND;
    const char *rest = in_mount ? path_within(target, holder->target) : inner;
    const char *top = in_mount ? holder->source : layout->tree.path;
    errno = ENOENT;
    AUTO_CLOSE int fd =
        top ? source_open_beneath(in_mount ? holder->fd : layout->tree.fd, rest) : -1;
    if (fd < 0)
        return error_unavailable(err, "make %.200s read-only", given);
    if (is_whole) {
        free(holder->target);
        free(holder->source);
        *holder = layout->mounts[--layout->count];
    }
    AUTO_FREE char *source = path_join(top, rest);
    return add(layout, (struct layout_mount){ LAYOUT_BIND, target, source, .fd = fd }, err);
}

/* The engine would make them as root, and follow a link that an earlier run has left. */
static int make_point(const struct layout_mount *holder, const struct layout_mount *mount,
                      struct error *err)
{
    AUTO_STRINGS struct strings names = { 0 };
    AUTO_FREE char *rest = string_copy(path_within(mount->target, holder->target));
    for (char *next = rest; next;)
        strings_add(&names, strsep(&next, "/"));
    bool is_file = mount->kind == LAYOUT_BIND && !S_ISDIR(mount->status.st_mode);
    AUTO_CLOSE int fd = source_open_beneath(holder->fd, ".");
    for (size_t i = 0; fd >= 0 && i < names.count; i++) {
        bool is_new =
            (is_file && i + 1 == names.count ? mknodat(fd, names.items[i], S_IFREG | 0644, 0)
                                             : mkdirat(fd, names.items[i], 0755)) == 0;
        AUTO_CLOSE int parent_fd = fd;
        fd = source_open_beneath(parent_fd, names.items[i]);
        if (fd >= 0 && is_new && geteuid() == 0 &&
            fchownat(fd, "", holder->status.st_uid, holder->status.st_gid, AT_EMPTY_PATH) < 0)
            fd_close(&fd);
    }
    return fd < 0 ? error_unavailable(err, "make the mount point %.200s", mount->target) : 0;
}

/* The engine makes the folders that lead to a mount point for root. So that the run may write in
 * them, each is a tmpfs of its own. */
static int make_ways(struct layout *layout, struct error *err)
{
    for (size_t i = 0; i < layout->count; i++) {
        const struct layout_mount *mount = &layout->mounts[i];
        AUTO_FREE char *parent = path_parent(mount->target);
        const struct layout_mount *holder = find_holder(layout, parent);
        if (!holder || !holder->is_writable || mount->kind >= LAYOUT_EMPTY_FILE)
            continue;
        if (holder->kind == LAYOUT_BIND && make_point(holder, mount, err) < 0)
            return -1;
        if (holder->kind == LAYOUT_TMPFS && !find(layout, parent) &&
            add_tmpfs(layout, parent, "", err) < 0)
            return -1;
    }
    return 0;
}

/* An engine cannot map a mount's owner to the run's user, so the run takes the owner's place. */
static int choose_user(const struct container_config *config, struct layout *layout,
                       struct error *err)
{
    const char *stated = json_get_string(config->options, "user");
    int64_t uid = NOBODY, gid = NOBODY;
    if (stated && !container_user_ids(stated, &uid, &gid)) {
        layout->user = string_copy(stated);
        return 0;
    }
    for (size_t i = 0; !stated && i < layout->count; i++) {
        const struct layout_mount *mount = &layout->mounts[i];
        if (mount->kind != LAYOUT_BIND || !mount->is_writable || (mount->status.st_mode & S_IWOTH))
            continue;
        uid = mount->status.st_uid;
        gid = mount->status.st_gid == 0 && uid != 0 ? NOBODY : mount->status.st_gid;
        if (uid == 0 && !config->may_be_root)
            return refuse(err,
                          "only root may write to %.200s, and the container may not run as root. "
                          "Give it to another user, or see --allow-container " CONTAINER_ROOT_GRANT,
                          mount->source);
        break;
    }
    layout->user = string_format("%" PRId64 ":%" PRId64, uid, gid);
    return 0;
}

int layout_open(const struct source_rules *rules, const struct sandbox_spec *spec,
                const struct container_config *config, struct layout *layout, struct error *err)
{
    layout->mounts = memory_zeroed(LAYOUT_MOUNTS_MAX, sizeof *layout->mounts);
    if (*spec->tree && source_open_tree(rules, spec->tree, &layout->tree, err) < 0)
        return -1;
    for (size_t i = 0; i < spec->mount_sources.count; i++)
        if (add_mount(rules, spec, i, layout, err) < 0)
            return -1;
    if (add_options(config->options, layout, err) < 0)
        return -1;
    for (size_t i = 0; i < spec->read_only_paths.count; i++)
        if (add_read_only(layout, spec->read_only_paths.items[i], err) < 0)
            return -1;
    return choose_user(config, layout, err) < 0 ? -1 : make_ways(layout, err);
}

int layout_cover_volumes(struct layout *layout, const struct json *image, struct error *err)
{
    JSON_FOR_EACH(volume, json_at(image, "/Config/Volumes")) {
        AUTO_FREE char *given = string_format("/%s", json_key(volume) ? json_key(volume) : "");
        AUTO_FREE char *target = path_normalise(given);
        if (!target)
            return error_set(err, ERR_IMAGE_UNAVAILABLE,
                             "the image declares a volume with \"..\" in its path; use another");
        if (!find(layout, target) && add_tmpfs(layout, target, "", err) < 0)
            return -1;
    }
    return 0;
}

static int cover_inner_mount(struct layout *layout, const char *path, struct error *err)
{
    for (size_t i = 0; i < layout->count; i++) {
        const struct layout_mount *mount = &layout->mounts[i];
        const char *rest = mount->kind == LAYOUT_BIND ? path_within(path, mount->source) : NULL;
        AUTO_FREE char *target = rest && *rest ? path_join(mount->target, rest) : NULL;
        struct stat status;
        if (!target || find_holder(layout, target) != mount || lstat(path, &status) < 0)
            continue;
        enum layout_kind kind = S_ISDIR(status.st_mode) ? LAYOUT_EMPTY_FOLDER : LAYOUT_EMPTY_FILE;
        if (add(layout, (struct layout_mount){ kind, target, .source = "" }, err) < 0)
            return -1;
    }
    return 0;
}

int layout_cover_inner_mounts(struct layout *layout, struct error *err)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table)
        return error_unavailable(err, "list this host's mounts");
    AUTO_STRINGS struct strings paths = { 0 };
    for (const struct mntent *mount; (mount = getmntent(table));)
        strings_add(&paths, mount->mnt_dir);
    endmntent(table);
    strings_sort(&paths); /* What lies in a covered one needs no cover. */
    for (size_t i = 0; i < paths.count; i++)
        if (cover_inner_mount(layout, paths.items[i], err) < 0)
            return -1;
    return 0;
}

void layout_done(struct layout *layout)
{
    for (size_t i = 0; i < layout->count; i++) {
        free(layout->mounts[i].target);
        free(layout->mounts[i].source);
        fd_close(&layout->mounts[i].fd);
    }
    free(layout->mounts);
    free(layout->user);
    source_done(&layout->tree);
    *layout = (struct layout){ 0 };
}

bool layout_hides(const struct layout *layout, const char *path)
{
    const struct layout_mount *holder = find_holder(layout, path);
    return !holder->is_writable ||
           (holder->kind != LAYOUT_TMPFS && !text_equal(holder->target, WORKSPACE_PATH));
}

int layout_confirm(const struct layout_mount *mount, const struct mount_status *seen,
                   struct error *err)
{
    if (mount->kind != LAYOUT_BIND)
        return 1;
    /* gVisor and virtual machines serve the host's files under numbers of their own. */
    bool is_served = seen->file_system == V9FS_MAGIC || seen->file_system == FUSE_SUPER_MAGIC;
    bool is_same = seen->device == mount->status.st_dev && seen->inode == mount->status.st_ino;
    if (!is_same && !is_served)
        return refuse(err,
                      "the engine has mounted something other than the %.200s that was checked. It "
                      "must see this host's files under the same paths as the worker",
                      mount->source);
    if (mount->is_writable && !seen->can_write)
        return refuse(err,
                      "the container's user may not write to %.200s; give all writable mounts one "
                      "owner, and leave out `user`",
                      mount->source);
    if (is_same && !mount->is_writable && !seen->is_read_only)
        return refuse(err, "the engine has not made %.200s read-only", mount->source);
    return is_same;
}
