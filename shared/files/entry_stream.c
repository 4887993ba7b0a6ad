#include "shared/files/entry_stream.h"

#include <unistd.h>

#include "shared/base/file.h"

#define CHUNK_BYTES (64 * KIB)

static size_t next_chunk(int64_t left)
{
    return left < (int64_t)CHUNK_BYTES ? (size_t)left : CHUNK_BYTES;
}

int entry_stream_add(FILE *out, const struct entry *entry, int content_fd, struct error *err)
{
    entry_write(out, entry);
    char chunk[CHUNK_BYTES];
    for (int64_t left = entry->size; left > 0 && !ferror(out);) {
        ssize_t size = TEMP_FAILURE_RETRY(read(content_fd, chunk, next_chunk(left)));
        if (size == 0)
            return error_set(err, ERR_SYSTEM, "%.300s shrank while it was read", entry->path);
        if (size < 0)
            return error_errno(err, ERR_SYSTEM, "read %.300s", entry->path);
        fwrite(chunk, 1, (size_t)size, out);
        left -= size;
    }
    return ferror(out) ? error_errno(err, ERR_SYSTEM, "pass on %.300s", entry->path) : 0;
}

enum walk_answer entry_stream_add_visited(const struct entry *entry, int parent_fd,
                                          const char *name, void *out, struct error *err)
{
    AUTO_CLOSE int fd = entry->size > 0 ? walk_open_file(parent_fd, name) : -1;
    if (entry->size > 0 && fd < 0)
        return error_errno(err, ERR_SYSTEM, "read %.300s", entry->path);
    return entry_stream_add(out, entry, fd, err) < 0 ? WALK_FAILED : WALK_ON;
}

int entry_stream_end(FILE *out, const char *note, struct error *err)
{
    entry_write(out, &(struct entry){ ENTRY_END, .note = (char *)note });
    return fflush(out) != 0 || ferror(out) ? error_errno(err, ERR_SYSTEM, "pass on the files") : 0;
}

int entry_stream_next(FILE *in, struct entry *entry, struct error *err)
{
    int status = entry_read(in, entry, err);
    if (status == 0)
        return error_set(err, ERR_MALFORMED, "the files are cut short");
    return status < 0 ? -1 : entry->kind != ENTRY_END;
}

int entry_stream_copy_content(FILE *in, const struct entry *entry, int to_fd, struct error *err)
{
    char chunk[CHUNK_BYTES];
    for (int64_t left = entry->size; left > 0;) {
        size_t size = fread(chunk, 1, next_chunk(left), in);
        if (size == 0)
            return error_set(err, ERR_MALFORMED, "%.300s is cut short", entry->path);
        if (fd_write_all(to_fd, (struct slice){ chunk, size }) < 0)
            return error_errno(err, ERR_SYSTEM, "write %.300s", entry->path);
        left -= (int64_t)size;
    }
    return 0;
}
