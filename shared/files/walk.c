#include "shared/files/walk.h"

#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/clock.h"
#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/text.h"

/* A time that does not fit becomes the nearest one that does. */
static int64_t nanoseconds(struct timespec time)
{
    if (time.tv_sec >= INT64_MAX / NS_PER_SECOND)
        return INT64_MAX;
    int64_t count = time.tv_sec < 0 ? 0 : time.tv_sec * NS_PER_SECOND + time.tv_nsec;
    return count > 0 ? count : 1;
}

/* Leaves `kind` at 0 for what is no entry. */
static int describe(int parent_fd, const char *name, struct entry *entry)
{
    struct stat status;
    if (fstatat(parent_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    entry->mode = status.st_mode & ENTRY_MODE_BITS;
    if (S_ISDIR(status.st_mode)) {
        entry->kind = ENTRY_FOLDER;
    } else if (S_ISREG(status.st_mode)) {
        entry->kind = ENTRY_FILE;
        entry->size = status.st_size;
        entry->modified_ns = nanoseconds(status.st_mtim);
    } else if (S_ISLNK(status.st_mode)) {
        char target[PATH_MAX];
        ssize_t size = readlinkat(parent_fd, name, target, sizeof target - 1);
        if (size < 0)
            return -1;
        entry->kind = ENTRY_LINK;
        entry->note = memory_copy(target, (size_t)size);
    }
    return 0;
}

int walk(int parent_fd, const char *name, const char *path, walk_visitor *visit, void *context,
         struct error *err)
{
    AUTO_ENTRY struct entry entry = { .path = string_copy(path) };
    if (describe(parent_fd, name, &entry) < 0)
        return error_errno(err, ERR_SYSTEM, "read %.300s", path);
    enum walk_answer answer = WALK_ON;
    if (entry.kind && !text_equal(path, "."))
        answer = entry_check_path(path, err) < 0 ? WALK_FAILED
                                                 : visit(&entry, parent_fd, name, context, err);
    if (answer != WALK_ON || entry.kind != ENTRY_FOLDER)
        return answer == WALK_FAILED ? -1 : 0;

    AUTO_CLOSE int fd = folder_open(parent_fd, name);
    AUTO_STRINGS struct strings names = { 0 };
    if (fd < 0 || folder_list(fd, &names) < 0)
        return error_errno(err, ERR_SYSTEM, "list %.300s", path);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *inner = path_join(path, names.items[i]);
        if (walk(fd, names.items[i], inner, visit, context, err) < 0)
            return -1;
    }
    return 0;
}

int walk_open_file(int parent_fd, const char *name)
{
    return openat(parent_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}
