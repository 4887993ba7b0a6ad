#include "shared/files/place.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/clock.h"
#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/files/compiled.h"

struct placement placement_new(int top_fd)
{
    struct placement placement = { .top_fd = top_fd, .parent_fd = -1 };
    clock_gettime(CLOCK_REALTIME_COARSE, &placement.now); /* The clock that files get. */
    return placement;
}

void placement_done(struct placement *placement)
{
    strings_done(&placement->folders);
    free(TAKE(placement->parent));
    fd_close(&placement->parent_fd);
}

static int refuse(const char *path, struct error *err)
{
    if (errno == ENOTDIR || errno == ELOOP)
        return error_set(err, ERR_SYSTEM,
                         "cannot write %.300s, as a link or a file is where it needs a folder; "
                         "remove that",
                         path);
    return error_errno(err, ERR_SYSTEM, "write %.300s", path);
}

int place_parent(struct placement *placement, const char *path, struct error *err)
{
    AUTO_FREE char *parent = path_parent(path);
    if (placement->parent_fd < 0 || !text_equal(parent, placement->parent)) {
        fd_close(&placement->parent_fd);
        free(placement->parent);
        placement->parent = TAKE(parent);
        placement->parent_fd = folder_open_beneath(placement->top_fd, placement->parent, true);
    }
    return placement->parent_fd < 0 ? refuse(path, err) : placement->parent_fd;
}

static int make_folder(struct placement *placement, int parent_fd, const struct entry *entry)
{
    if (mkdirat(parent_fd, path_last(entry->path), S_IRWXU) < 0 && errno != EEXIST)
        return -1;
    AUTO_CLOSE int fd = folder_open(parent_fd, path_last(entry->path));
    if ((entry->mode & S_IRWXU) != S_IRWXU)
        strings_add_owned(&placement->folders, string_format("%u %s", entry->mode, entry->path));
    /* A mount, or another's folder, is used as it is. */
    return fd < 0 || (fchmod(fd, entry->mode | S_IRWXU) < 0 && errno != EPERM && errno != EROFS)
               ? -1
               : 0;
}

static int clear(int parent_fd, const char *name)
{
    return unlinkat(parent_fd, name, 0) < 0 && errno != ENOENT ? -1 : 0;
}

int place_entry(struct placement *placement, const struct entry *entry, struct error *err)
{
    const char *name = path_last(entry->path);
    int parent_fd = place_parent(placement, entry->path, err);
    if (parent_fd < 0)
        return -1;
    bool is_made = entry->kind == ENTRY_FOLDER ? make_folder(placement, parent_fd, entry) == 0
                                               : clear(parent_fd, name) == 0 &&
                                                     symlinkat(entry->note, parent_fd, name) == 0;
    return is_made ? 0 : refuse(entry->path, err);
}

int place_file(struct placement *placement, const struct entry *entry, struct error *err)
{
    const char *name = path_last(entry->path);
    int parent_fd = place_parent(placement, entry->path, err);
    if (parent_fd < 0)
        return -1;
    int fd = clear(parent_fd, name) < 0
                 ? -1
                 : openat(parent_fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 ? refuse(entry->path, err) : fd;
}

static int64_t choose_time_ns(const struct placement *placement, const struct entry *entry, int fd)
{
    if (entry->modified_ns != 0)
        return entry->modified_ns;
    char start[COMPILED_SIGNATURE_BYTES];
    ssize_t size = pread(fd, start, sizeof start, 0);
    int64_t now_ns = placement->now.tv_sec * NS_PER_SECOND + placement->now.tv_nsec;
    bool is_compiled =
        file_is_compiled(entry->path, (struct slice){ start, size > 0 ? (size_t)size : 0 });
    return is_compiled ? now_ns - 1 : now_ns;
}

int place_seal(const struct placement *placement, const struct entry *entry, int fd,
               struct error *err)
{
    int64_t time_ns = choose_time_ns(placement, entry, fd);
    const struct timespec time = { time_ns / NS_PER_SECOND, time_ns % NS_PER_SECOND };
    if (fchmod(fd, entry->mode) < 0 || futimens(fd, (struct timespec[]){ time, time }) < 0)
        return refuse(entry->path, err);
    return 0;
}

int placement_finish(struct placement *placement, struct error *err)
{
    for (size_t i = placement->folders.count; i-- > 0;) {
        char *rest;
        mode_t mode = (mode_t)strtoul(placement->folders.items[i], &rest, 10);
        AUTO_CLOSE int fd = folder_open_beneath(placement->top_fd, rest + 1, false);
        if (fd < 0 || fchmod(fd, mode) < 0)
            return refuse(rest + 1, err);
    }
    return 0;
}
