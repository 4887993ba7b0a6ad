/* A workspace as a run leaves it. Times and sizes cannot prove that a file is unchanged, so all
 * that the run may have touched is sent, and the worker tells by the content. */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/files/entry_stream.h"
#include "shared/record/mount.h"
#include "worker/sandbox/guest/helper.h"

struct snapshot {
    FILE *out;
    const struct strings *argv;
    const struct strings *touched;
    int unit_fd; /* The unit's own files, or -1. */
    int64_t bytes_left;
    int64_t entries_left;
};

static bool is_named(const struct snapshot *snapshot, const char *prefix, const char *path)
{
    for (size_t i = 1; i < snapshot->argv->count; i++)
        if (text_equal(text_after(snapshot->argv->items[i], prefix), path))
            return true;
    return false;
}

/* The type of the unit's own entry at `path`, or 0. */
static mode_t type_in_unit(const struct snapshot *snapshot, const char *path)
{
    struct stat status;
    bool is_there = snapshot->unit_fd >= 0 &&
                    fstatat(snapshot->unit_fd, path, &status, AT_SYMLINK_NOFOLLOW) == 0;
    return is_there ? status.st_mode & S_IFMT : 0;
}

/* All versions of a unit's file have one time, so Python would take an earlier one's bytecode. */
static bool is_bytecode_of_unit(const struct snapshot *snapshot, const char *path)
{
    if (!text_equal(path_last(path), "__pycache__"))
        return false;
    AUTO_FREE char *parent = path_parent(path);
    return type_in_unit(snapshot, parent) == S_IFDIR;
}

/* A unit's own files are no part of the workspace, but what a run adds to its folders is. */
static bool is_kept(const struct snapshot *snapshot, const struct entry *entry)
{
    if (is_named(snapshot, "/", entry->path))
        return true;
    mode_t type = type_in_unit(snapshot, entry->path);
    if (type != 0)
        return type != S_IFDIR || entry->kind != ENTRY_FOLDER;
    return is_named(snapshot, "", entry->path) || is_bytecode_of_unit(snapshot, entry->path);
}

static enum walk_answer visit(const struct entry *found, int parent_fd, const char *name,
                              void *context, struct error *err)
{
    struct snapshot *snapshot = context;
    if (is_kept(snapshot, found)) {
        entry_write(snapshot->out, &(struct entry){ ENTRY_KEPT, .path = found->path });
        return WALK_AROUND;
    }
    snapshot->bytes_left -= found->size;
    if (snapshot->bytes_left < 0 || --snapshot->entries_left < 0)
        return WALK_FAILED;

    /* What its owner may not read could be neither saved nor given to the next run. */
    struct entry entry = *found;
    entry.mode |= entry.kind == ENTRY_FOLDER ? S_IRUSR | S_IXUSR : S_IRUSR;
    if (entry.mode != found->mode && fchmodat(parent_fd, name, entry.mode, 0) < 0)
        return error_errno(err, ERR_SYSTEM, "make %.300s readable", entry.path);
    return entry_stream_add_visited(&entry, parent_fd, name, snapshot->out, err);
}

/* One that has moved with its folder would be saved, in place of what lies beneath it. */
static int check_mounts(const struct strings *argv, struct error *err)
{
    for (size_t i = 1; i < argv->count; i++) {
        const char *path = text_after(argv->items[i], "/");
        struct statx status;
        if (path && (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, 0, &status) < 0 ||
                     (status.stx_attributes_mask & ~status.stx_attributes & STATX_ATTR_MOUNT_ROOT)))
            return error_set(
                err, ERR_SYSTEM,
                "the run moved or closed the folder of %.300s, which is read-only or a "
                "mount; leave that folder as it is",
                path);
    }
    return 0;
}

static int add_all(struct snapshot *snapshot, struct error *err)
{
    AUTO_STRINGS struct strings names = { 0 };
    if (folder_list(AT_FDCWD, &names) < 0)
        return error_errno(err, ERR_SYSTEM, "list the workspace");
    const struct strings *touched = snapshot->touched;
    for (size_t i = 0, t = 0; i < names.count; i++) {
        char *name = names.items[i];
        while (touched && t < touched->count && strcmp(touched->items[t], name) < 0)
            t++;
        if (touched && (t == touched->count || !text_equal(touched->items[t], name)))
            entry_write(snapshot->out, &(struct entry){ ENTRY_KEPT, .path = name });
        else if (walk(AT_FDCWD, name, name, visit, snapshot, err) < 0)
            return -1;
    }
    return 0;
}

int helper_snapshot(const struct strings *argv, const struct strings *touched, struct error *err)
{
    AUTO_STREAM FILE *out = stream_open(STDOUT_FILENO, "w");
    if (!out)
        return error_errno(err, ERR_SYSTEM, "pass on the files");
    AUTO_CLOSE int unit_fd = folder_open(AT_FDCWD, UNIT_FILES_PATH);
    struct snapshot snapshot = { out, argv, touched, unit_fd, .entries_left = ENTRIES_MAX };
    text_to_integer(argv->items[0], &snapshot.bytes_left);
    if (check_mounts(argv, err) == 0 && add_all(&snapshot, err) == 0)
        return entry_stream_end(out, NULL, err);
    bool is_at_limit = snapshot.bytes_left < 0 || snapshot.entries_left < 0;
    return is_at_limit ? entry_stream_end(out, ENTRY_STREAM_AT_LIMIT, err) : -1;
}
