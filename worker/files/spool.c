#include "worker/files/spool.h"

#include <unistd.h>

#include "shared/base/file.h"
#include "shared/files/entry_stream.h"

/* Not O_TMPFILE, which some file systems lack. */
int spool_new(const struct store *store, struct error *err)
{
    struct token name = token_new();
    AUTO_CLOSE int fd = openat(store->fd, name.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || unlinkat(store->fd, name.text, 0) < 0)
        return error_errno(err, ERR_SYSTEM, "create a file in %s", store->path);
    return fd_take(&fd);
}

FILE *spool_read(int fd, struct error *err)
{
    FILE *in = lseek(fd, 0, SEEK_SET) < 0 ? NULL : stream_open(fd, "r");
    if (!in)
        error_record(err, ERR_SYSTEM, errno, "read the run's files");
    return in;
}

int spool_next(FILE *in, int fd, struct entry *entry, struct blob_store_item *ret_content,
               struct error *err)
{
    int status = entry_stream_next(in, entry, err);
    if (status <= 0 || entry->kind != ENTRY_FILE)
        return status;

    *ret_content = (struct blob_store_item){ .size = entry->size, .fd = fd, .offset = ftello(in) };
    AUTO_HASHER struct hasher *hasher = hasher_new();
    char chunk[64 * KIB];
    for (size_t left = (size_t)entry->size, size; left > 0; left -= size) {
        size = fread(chunk, 1, left < sizeof chunk ? left : sizeof chunk, in);
        if (size == 0)
            return error_set(err, ERR_MALFORMED, "%.300s is cut short", entry->path);
        hasher_add(hasher, (struct slice){ chunk, size });
    }
    ret_content->digest = hasher_end(hasher);
    return 1;
}
