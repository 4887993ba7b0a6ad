/* The files that a request's globs ask for. */
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/map.h"
#include "shared/base/text.h"
#include "shared/files/entry_stream.h"
#include "shared/files/glob.h"
#include "worker/sandbox/guest/helper.h"

struct gathering {
    FILE *out;
    const char *glob;
    int64_t room[GATHER_FIRST_GLOB]; /* By the arguments' places. */
    struct map seen;
    bool is_full;
};

/* Gives -1 for what may not or cannot be read. */
static int open_match(const struct entry *entry, struct stat *ret_status)
{
    AUTO_FREE char *real = NULL;
    if (helper_resolve(entry->path, &real, &(struct error){ 0 }) < 0)
        return -1;
    AUTO_CLOSE int fd = walk_open_file(AT_FDCWD, real);
    return fd < 0 || fstat(fd, ret_status) < 0 ? -1 : fd_take(&fd);
}

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int add_match(struct gathering *gathering, const struct entry *found, struct error *err)
{
    struct stat status;
    AUTO_CLOSE int fd = open_match(found, &status);
    if (fd >= 0 && S_ISDIR(status.st_mode))
        return 0;
    int64_t *room = gathering->room;
    bool is_file = fd >= 0 && S_ISREG(status.st_mode);
    gathering->is_full =
        room[GATHER_FILES] == 0 || (is_file && status.st_size > 0 && room[GATHER_TOTAL_BYTES] == 0);
    if (gathering->is_full)
        return 0;
    room[GATHER_FILES]--;
    if (!is_file)
        return entry_stream_add(gathering->out, &(struct entry){ ENTRY_LINK, .path = found->path },
                                -1, err);

    AUTO_FREE char *whole_size = string_format("%" PRId64, (int64_t)status.st_size);
    const struct entry entry = {
        .kind = ENTRY_FILE,
        .mode = status.st_mode & ENTRY_MODE_BITS,
        .size = least(status.st_size, least(room[GATHER_FILE_BYTES], room[GATHER_TOTAL_BYTES])),
        .path = found->path,
        .note = whole_size,
    };
    room[GATHER_TOTAL_BYTES] -= entry.size;
    return entry_stream_add(gathering->out, &entry, fd, err);
}

static enum walk_answer visit(const struct entry *entry, int parent_fd, const char *name,
                              void *context, struct error *err)
{
    struct gathering *gathering = context;
    unsigned fit = gathering->is_full ? 0 : glob_fit(gathering->glob, entry->path);
    if (entry->kind == ENTRY_FOLDER)
        return fit & GLOB_LEADS_ON && faccessat(parent_fd, name, R_OK | X_OK, 0) == 0 ? WALK_ON
                                                                                      : WALK_AROUND;
    if (!(fit & GLOB_MATCHES) || map_put(&gathering->seen, slice_of(entry->path), gathering))
        return WALK_ON;
    return add_match(gathering, entry, err) < 0 ? WALK_FAILED : WALK_ON;
}

int helper_gather(const struct strings *argv, struct error *err)
{
    AUTO_STREAM FILE *out = stream_open(STDOUT_FILENO, "w");
    struct gathering gathering = { .out = out };
    int status = out ? 0 : error_errno(err, ERR_SYSTEM, "pass on the files");
    for (size_t i = 0; i < argv->count && status == 0; i++) {
        gathering.glob = argv->items[i];
        if (i < GATHER_FIRST_GLOB)
            text_to_integer(argv->items[i], &gathering.room[i]);
        else
            status = walk(AT_FDCWD, ".", ".", visit, &gathering, err);
    }
    map_done(&gathering.seen);
    return status < 0
               ? -1
               : entry_stream_end(out, gathering.is_full ? ENTRY_STREAM_AT_LIMIT : NULL, err);
}
