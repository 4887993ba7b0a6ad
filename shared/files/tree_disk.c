/* Trees to and from folders. */
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/files/compiled.h"
#include "shared/files/tree.h"

/* Tools leave these in a folder of sources, and two checkouts would differ in them. */
static const char *const litter[] = {
    ".git", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".DS_Store", NULL,
};

static int read_folder(struct tree *tree, int dir_fd, const char *prefix,
                       const char *const *skipped, struct error *err);

static int read_link(struct tree *tree, int dir_fd, const char *path, struct timespec modified,
                     struct error *err)
{
    char target[PATH_MAX];
    ssize_t size = readlinkat(dir_fd, path_last(path), target, sizeof target);
    if (size < 0)
        return error_errno(err, ERR_SYSTEM, "read the link %s", path);
    return tree_add_dated(tree, path, TREE_LINK, (struct slice){ target, (size_t)size }, modified,
                          err);
}

static int read_entry(struct tree *tree, int dir_fd, const char *path, const char *const *skipped,
                      struct error *err)
{
    struct stat status;
    if (fstatat(dir_fd, path_last(path), &status, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, ERR_SYSTEM, "read %s", path);
    if (S_ISLNK(status.st_mode))
        return read_link(tree, dir_fd, path, status.st_mtim, err);
    if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
        return error_set(err, ERR_MALFORMED, "%s is a device, a pipe or a socket; remove it", path);

    AUTO_CLOSE int fd =
        openat(dir_fd, path_last(path), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, ERR_SYSTEM, "open %s", path);
    if (S_ISDIR(status.st_mode)) {
        if (tree_add(tree, path, TREE_FOLDER, slice_of(""), err) < 0)
            return -1;
        return read_folder(tree, fd, path, skipped, err);
    }

    /* One byte too many is read at most, and tree_add() then names the limit. */
    AUTO_BUFFER struct buffer content = { 0 };
    if (fd_read_all(fd, TREE_BYTES_MAX - tree->bytes, &content) < 0 && errno != EFBIG)
        return error_errno(err, ERR_SYSTEM, "read %s", path);
    enum tree_kind kind = status.st_mode & S_IXUSR ? TREE_PROGRAM : TREE_FILE;
    return tree_add_dated(tree, path, kind, buffer_slice(&content), status.st_mtim, err);
}

static int read_folder(struct tree *tree, int dir_fd, const char *prefix,
                       const char *const *skipped, struct error *err)
{
    AUTO_STRINGS struct strings names = { 0 };
    if (folder_list(dir_fd, &names) < 0)
        return error_errno(err, ERR_SYSTEM, "list %s", prefix);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = path_join(prefix, names.items[i]);
        if (text_choice(names.items[i], skipped) < 0 &&
            read_entry(tree, dir_fd, path, skipped, err) < 0)
            return -1;
    }
    return 0;
}

int tree_read_folder(struct tree *tree, int dir_fd, struct error *err)
{
    if (read_folder(tree, dir_fd, ".", (const char *const[]){ NULL }, err) < 0)
        return -1;
    tree_order_by_age(tree);
    return 0;
}

int tree_read_sources(struct tree *tree, int dir_fd, struct error *err)
{
    return read_folder(tree, dir_fd, ".", litter, err);
}

/* Paths come in order, and a tree has none that leads through a link, so none is followed. */
static int write_entry(const struct tree_entry *entry, int fd, struct error *err)
{
    bool made;
    if (entry->kind == TREE_FOLDER)
        made = mkdirat(fd, entry->path, 0755) == 0 && fchmodat(fd, entry->path, 0755, 0) == 0;
    else if (entry->kind == TREE_LINK)
        made = symlinkat(buffer_text(&entry->content), fd, entry->path) == 0;
    else
        return file_create(fd, entry->path, entry->kind == TREE_PROGRAM ? 0755 : 0644,
                           buffer_slice(&entry->content), err);
    return made ? 0 : error_errno(err, ERR_SYSTEM, "create %s", entry->path);
}

/* A folder or a commit has no order of age, and `make` takes a product that is as old as its source
 * for up to date. This is no part of a pack, so that digests do not depend on what counts as
 * compiled. */
static time_t time_of(const struct tree_entry *entry)
{
    bool is_file = entry->kind == TREE_FILE || entry->kind == TREE_PROGRAM;
    if (is_file && entry->tick == 0 && file_is_compiled(entry->path, buffer_slice(&entry->content)))
        return TREE_EPOCH_SECONDS - 1;
    return TREE_EPOCH_SECONDS + entry->tick;
}

int tree_write_folder(const struct tree *tree, int dir_fd, struct error *err)
{
    MAP_FOR_EACH(entry, &tree->entries, const struct tree_entry)
        if (write_entry(entry, dir_fd, err) < 0)
            return -1;
    /* The times come last, as filling a folder changes its time. */
    MAP_FOR_EACH(entry, &tree->entries, const struct tree_entry) {
        const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, { .tv_sec = time_of(entry) } };
        if (utimensat(dir_fd, entry->path, times, AT_SYMLINK_NOFOLLOW) < 0)
            return error_errno(err, ERR_SYSTEM, "set the time of %s", entry->path);
    }
    return 0;
}
