#include "worker/sandbox/filesystem/source.h"

#include <dirent.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/crypto/digest.h"

#define DEPTH_MAX 256

struct search {
    const struct strings *blocked;
    struct source *source;
    struct buffer path; /* Absolute, as a pattern may start above the source. */
    size_t names;
};

int source_open_beneath(int folder_fd, const char *path)
{
    struct open_how how = {
        .flags = O_PATH | O_CLOEXEC,
        .resolve = RESOLVE_NO_SYMLINKS | (path[0] == '/' ? 0 : RESOLVE_BENEATH),
    };
    return (int)syscall(SYS_openat2, folder_fd, path, &how, sizeof how);
}

int source_clone(int fd, uint64_t attributes)
{
    unsigned whole = AT_EMPTY_PATH | AT_RECURSIVE;
    struct mount_attr change = { .attr_set = attributes, .propagation = MS_PRIVATE };
    AUTO_CLOSE int copy = open_tree(fd, "", whole | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    return copy < 0 || mount_setattr(copy, "", whole, &change, sizeof change) < 0 ? -1
                                                                                  : fd_take(&copy);
}

void source_done(struct source *source)
{
    if (source->path)
        fd_close(&source->fd);
    free(TAKE(source->path));
    strings_done(&source->covered_files);
    strings_done(&source->covered_folders);
}

int source_open_tree(const struct source_rules *rules, const char *name, struct source *source,
                     struct error *err)
{
    AUTO_FREE char *digest = memory_copy(name, strcspn(name, "/"));
    AUTO_FREE char *clean = path_normalise(name);
    if (!clean || !text_is_hex(digest, DIGEST_DIGITS))
        return error_set(err, ERR_ISOLATION_UNAVAILABLE, "the launcher got a malformed plan");
    /* From the top, as the worker may own every folder on the way. */
    *source = (struct source){ path_join(rules->trees_path, clean), .is_tree = true };
    source->fd = source_open_beneath(AT_FDCWD, source->path);
    return source->fd < 0 ? error_unavailable(err, "open the run's files in %s", rules->trees_path)
                          : 0;
}

/* The operator's own links are followed. But a grant within another could itself be a link that a
 * run has made, so from the widest one on, the text counts. */
static char *resolve_grant(const struct strings *grants, const struct grant *grant)
{
    size_t trusted = strlen(grant->path);
    for (size_t i = 0; i < grants->count; i++) {
        DONE(grant_done) struct grant other = { 0 };
        if (grant_parse(grants->items[i], &other, &(struct error){ 0 }) == 0 &&
            other.mode != MOUNT_READ && path_within(grant->path, other.path) &&
            strlen(other.path) < trusted)
            trusted = strlen(other.path);
    }
    AUTO_FREE char *start = memory_copy(grant->path, trusted);
    AUTO_FREE char *real = realpath(start, NULL);
    return real ? path_join(real, path_within(grant->path, start)) : NULL;
}

static int resolve(const struct allowlist *mounts, const char *given, struct source *source,
                   struct error *err)
{
    DONE(grant_done) struct grant grant = { 0 };
    if (grant_find(&mounts->grants, given, source->mode, &grant, err) < 0)
        return -1;
    AUTO_FREE char *root = resolve_grant(&mounts->grants, &grant);
    AUTO_FREE char *real = root ? realpath(given, NULL) : NULL;
    if (!real)
        return error_unavailable(err, "mount %.300s", given);
    if (!path_within(real, root))
        return error_set(err, ERR_MOUNT_NOT_ALLOWED,
                         "the mount %.200s leads through a link out of %.200s; name the real path",
                         given, grant.path);
    if (source->mode != MOUNT_AS_WORKSPACE &&
        (mount_check_source(&mounts->blocked, given, err) < 0 ||
         mount_check_source(&mounts->blocked, real, err) < 0))
        return -1;
    source->path = TAKE(real);
    source->fd = source_open_beneath(AT_FDCWD, source->path);
    return source->fd < 0 ? error_unavailable(err, "mount %.300s", given) : 0;
}

static int search_folder(struct search *search, int parent_fd, const char *name, size_t depth);

static int search_name(struct search *search, DIR *folder, const struct dirent *entry, size_t depth)
{
    struct source *source = search->source;
    struct stat status = { .st_mode = DTTOIF(entry->d_type) };
    if (entry->d_type == DT_UNKNOWN)
        fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW);
    if (++search->names > SOURCE_NAMES_MAX)
        return -1;
    if (S_ISLNK(status.st_mode)) /* In the sandbox it leads to nothing that is not shown anyway. */
        return 0;
    if (!mount_blocks_end(search->blocked, search->path.data))
        return S_ISDIR(status.st_mode) ? search_folder(search, dirfd(folder), entry->d_name, depth)
                                       : 0;
    strings_add(S_ISDIR(status.st_mode) ? &source->covered_folders : &source->covered_files,
                path_within(search->path.data, source->path));
    return source->covered_files.count + source->covered_folders.count > SOURCE_COVERED_MAX ? -1
                                                                                            : 0;
}

/* A folder that cannot be listed could hide anything, so it is covered whole. */
static int search_folder(struct search *search, int parent_fd, const char *name, size_t depth)
{
    int fd = depth < DEPTH_MAX ? folder_open(parent_fd, name) : -1;
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder) {
        bool is_gone = depth < DEPTH_MAX && (errno == ENOENT || errno == ENOTDIR);
        if (!is_gone && depth > 0)
            strings_add(&search->source->covered_folders,
                        path_within(search->path.data, search->source->path));
        fd_close(&fd);
        return is_gone || depth > 0 ? 0 : -1;
    }
    int status = 0;
    size_t size = search->path.size;
    for (const struct dirent *entry; status == 0 && (entry = readdir(folder));) {
        if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
            continue;
        buffer_printf(&search->path, "/%s", entry->d_name);
        status = search_name(search, folder, entry, depth + 1);
        buffer_truncate(&search->path, size);
    }
    closedir(folder);
    return status;
}

static int find_covered(const struct strings *blocked, struct source *source, struct error *err)
{
    struct search search = { blocked, source, .names = 0 };
    buffer_add_text(&search.path, text_equal(source->path, "/") ? "" : source->path);
    int status = blocked->count > 0 ? search_folder(&search, source->fd, ".", 0) : 0;
    buffer_done(&search.path);
    if (status < 0)
        return error_set(err, ERR_MOUNT_NOT_ALLOWED,
                         "cannot cover what is blocked in %.200s: it cannot be listed, or holds "
                         "more than %d names or %d blocked ones. Mount a part of it, or empty "
                         "blocked_patterns in a --mount-allowlist",
                         source->path, SOURCE_NAMES_MAX, SOURCE_COVERED_MAX);
    return 0;
}

int source_open(const struct source_rules *rules, const struct sandbox_spec *spec, size_t index,
                struct source *source, struct error *err)
{
    const char *given = spec->mount_sources.items[index];
    const char *target = spec->mount_targets.items[index];
    int mode = text_choice(spec->mount_modes.items[index], mount_mode_names);
    if (mode < 0 || (given[0] != '/' && mode != MOUNT_READ) ||
        (mode == MOUNT_AS_WORKSPACE && !text_equal(target, WORKSPACE_PATH)))
        return error_set(err, ERR_ISOLATION_UNAVAILABLE, "the launcher got a malformed plan");
    if (mode != MOUNT_AS_WORKSPACE && mount_check_target(target, err) < 0)
        return -1;
    if (given[0] != '/')
        return source_open_tree(rules, given, source, err);

    source->mode = (enum mount_mode)mode;
    if (resolve(rules->mounts, given, source, err) < 0)
        return -1;
    return mode == MOUNT_AS_WORKSPACE ? 0 : find_covered(&rules->mounts->blocked, source, err);
}
