/* Files going into a workspace. */
#include <sys/sendfile.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/files/entry_stream.h"
#include "shared/files/place.h"
#include "worker/sandbox/guest/helper.h"

struct copying {
    struct placement *placement;
    bool keeps_times;
};

static int copy_content(int from_fd, int to_fd)
{
    ssize_t size;
    while ((size = sendfile(to_fd, from_fd, NULL, 16 * MIB)) > 0)
        continue;
    return (int)size;
}

static enum walk_answer copy_visited(const struct entry *found, int parent_fd, const char *name,
                                     void *context, struct error *err)
{
    const struct copying *copying = context;
    struct entry entry = *found;
    if (!copying->keeps_times)
        entry.modified_ns = 0;
    if (entry.kind != ENTRY_FILE)
        return place_entry(copying->placement, &entry, err) < 0 ? WALK_FAILED : WALK_ON;

    AUTO_CLOSE int from_fd = walk_open_file(parent_fd, name);
    if (from_fd < 0)
        return error_errno(err, ERR_SYSTEM, "read the source of %.300s", entry.path);
    AUTO_CLOSE int fd = place_file(copying->placement, &entry, err);
    if (fd < 0)
        return WALK_FAILED;
    if (copy_content(from_fd, fd) < 0)
        return error_errno(err, ERR_SYSTEM, "write %.300s", entry.path);
    return place_seal(copying->placement, &entry, fd, err) < 0 ? WALK_FAILED : WALK_ON;
}

/* An absolute source is a mount that the plan has made for this. */
static int copy(struct placement *placement, const struct entry *entry, struct error *err)
{
    bool is_mount = entry->note[0] == '/';
    AUTO_FREE char *source = is_mount ? string_copy(entry->note) : NULL;
    if (!is_mount && helper_resolve(entry->note, &source, err) < 0)
        return -1;
    if (access(source, F_OK) < 0)
        return error_errno(err, ERR_SYSTEM, "copy %.300s", entry->note);
    if (!is_mount && (path_within(entry->path, source) || path_within(source, ".")))
        return error_set(err, ERR_MALFORMED, "cannot copy %.200s into itself, as %.200s",
                         entry->note, entry->path);
    struct copying copying = { placement, is_mount };
    return walk(AT_FDCWD, source, entry->path, copy_visited, &copying, err);
}

/* Links that stay inside are followed, but for one that a new link replaces. */
static int resolve_entry(struct entry *entry, struct error *err)
{
    bool is_link = entry->kind == ENTRY_LINK;
    AUTO_FREE char *path = TAKE(entry->path);
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *real = NULL;
    if (helper_resolve(is_link ? parent : path, &real, err) < 0)
        return -1;
    entry->path = is_link ? path_join(real, path_last(path)) : TAKE(real);
    return 0;
}

static int put_entry(struct placement *placement, FILE *in, struct entry *entry, struct error *err)
{
    if (resolve_entry(entry, err) < 0)
        return -1;
    if (entry->kind == ENTRY_COPY)
        return copy(placement, entry, err);
    if (entry->kind != ENTRY_FILE)
        return place_entry(placement, entry, err);
    AUTO_CLOSE int fd = place_file(placement, entry, err);
    if (fd < 0 || entry_stream_copy_content(in, entry, fd, err) < 0)
        return -1;
    return place_seal(placement, entry, fd, err);
}

static int explain(struct error *err)
{
    if (errno == ENOSPC)
        error_append(err, "; raise disk_mb");
    return -1;
}

int helper_put(struct error *err)
{
    DONE(placement_done) struct placement placement = placement_new(AT_FDCWD);
    AUTO_ENTRY struct entry entry = { 0 };
    AUTO_STREAM FILE *in = stream_open(STDIN_FILENO, "r");
    if (!in)
        return error_errno(err, ERR_SYSTEM, "read the files");
    int status;
    while ((status = entry_stream_next(in, &entry, err)) > 0)
        if (put_entry(&placement, in, &entry, err) < 0)
            return explain(err);
    return status < 0 ? -1 : placement_finish(&placement, err);
}

int helper_unpack(struct error *err)
{
    DONE(placement_done) struct placement placement = placement_new(AT_FDCWD);
    if (walk(STDIN_FILENO, ".", ".", copy_visited, &(struct copying){ &placement, true }, err) < 0)
        return -1;
    return placement_finish(&placement, err);
}
