#include "worker/files/replica.h"

#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/files/place.h"

#define LISTING_NAME "listing"
#define SPARES_NAME "spares"
#define BLOCK_BYTES (4 * KIB)

void replica_read(const struct store *store, const struct digest *key, struct listing *listing,
                  struct digest *ret_digest)
{
    AUTO_FREE char *path = path_join(key->text, LISTING_NAME);
    AUTO_BUFFER struct buffer bytes = { 0 };
    struct error err;
    if (file_read(store->fd, path, LISTING_BYTES_MAX + KIB, &bytes, &err) < 0 ||
        listing_read(buffer_slice(&bytes), listing, &err) < 0)
        listing_done(listing);
    *ret_digest = listing->count > 0 ? digest_of(buffer_slice(&bytes)) : (struct digest){ "" };
}

static bool has_same_content(const struct entry *old, const struct entry *new)
{
    return old && new && old->kind == new->kind &&text_equal(old->note, new->note);
}

static bool is_closed_folder(const struct entry *entry)
{
    return entry->kind == ENTRY_FOLDER && (entry->mode & S_IRWXU) != S_IRWXU;
}

static void add_spare(int fd, int spares_fd, const struct entry *file, struct contents *contents)
{
    if (linkat(fd, file->path, spares_fd, file->note, 0) < 0)
        return;
    struct blob_store_item item = blob_store_item_of(file);
    item.path = file->note;
    item.fd = spares_fd;
    contents_add(contents, &item);
}

/* Links aside the content that is only moved or copied, so that it need not be fetched. If that
 * fails, the content is fetched after all. */
static void keep_spares(int fd, int spares_fd, const struct listing *before,
                        const struct listing *after, struct contents *contents)
{
    DONE(map_done) struct map wanted = { 0 };
    for (size_t i = 0; i < after->count && before->count > 0; i++) {
        const struct entry *new = &after->entries[i];
        if (new->size > 0 && !contents_find(contents, new->note) &&
            !has_same_content(listing_find(before, new->path), new))
            map_put(&wanted, slice_of(new->note), contents);
    }
    for (size_t i = 0; i < before->count && wanted.count > 0; i++) {
        const struct entry *old = &before->entries[i];
        if (old->size > 0 && map_remove(&wanted, slice_of(old->note)))
            add_spare(fd, spares_fd, old, contents);
    }
}

/* A sealed listing has nothing behind a link, so whole paths are safe here. */
static int remove_stale(int fd, const struct listing *before, const struct listing *after,
                        struct error *err)
{
    for (size_t i = 0; i < before->count; i++)
        if (is_closed_folder(&before->entries[i]) &&
            fchmodat(fd, before->entries[i].path, S_IRWXU, 0) < 0)
            return error_errno(err, ERR_SYSTEM, "open %.300s", before->entries[i].path);
    for (size_t i = before->count; i-- > 0;) {
        const struct entry *old = &before->entries[i];
        if (!has_same_content(old, listing_find(after, old->path)) &&
            unlinkat(fd, old->path, old->kind == ENTRY_FOLDER ? AT_REMOVEDIR : 0) < 0)
            return error_errno(err, ERR_SYSTEM, "remove %.300s", old->path);
    }
    return 0;
}

struct writing {
    struct placement placement;
    int fd;
};

static void writing_done(struct writing *writing)
{
    placement_done(&writing->placement);
    fd_close(&writing->fd);
}

static int write_portion(const struct portion *portion, void *context, struct error *err)
{
    struct writing *writing = context;
    const struct entry *entry = portion->entry;
    if (entry->kind != ENTRY_FILE)
        return place_entry(&writing->placement, entry, err);
    if (portion->is_first && (writing->fd = place_file(&writing->placement, entry, err)) < 0)
        return -1;
    if (fd_write_all(writing->fd, portion->bytes) < 0)
        return error_errno(err, ERR_SYSTEM, "write %.300s", entry->path);
    if (!portion->is_last)
        return 0;
    AUTO_CLOSE int fd = fd_take(&writing->fd);
    return place_seal(&writing->placement, entry, fd, err);
}

static int restamp(const struct placement *placement, const struct entry *file, struct error *err)
{
    AUTO_CLOSE int fd = fchmodat(placement->top_fd, file->path, S_IRUSR, 0) < 0
                            ? -1
                            : openat(placement->top_fd, file->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, ERR_SYSTEM, "open %.300s", file->path);
    return place_seal(placement, file, fd, err);
}

static int add_fresh(int fd, const struct listing *before, const struct listing *after,
                     struct contents *contents, struct error *err)
{
    DONE(writing_done) struct writing writing = { placement_new(fd), -1 };
    AUTO_LISTING struct listing fresh = { 0 };
    for (size_t i = 0; i < after->count; i++) {
        const struct entry *new = &after->entries[i];
        const struct entry *old = listing_find(before, new->path);
        bool is_there = has_same_content(old, new);
        if (is_there && old->mode == new->mode && old->modified_ns == new->modified_ns &&
            !is_closed_folder(new))
            continue;
        if ((is_there && new->kind == ENTRY_FILE ? restamp(&writing.placement, new, err)
                                                 : listing_add(&fresh, new, err)) < 0)
            return -1;
    }
    if (contents_deliver(contents, &fresh, write_portion, &writing, err) < 0)
        return -1;
    return placement_finish(&writing.placement, err);
}

int replica_update(const struct store *store, const struct digest *key,
                   const struct listing *before, const struct listing *after,
                   struct contents *contents, struct error *err)
{
    AUTO_CLOSE int top = folder_open_beneath(store->fd, key->text, true);
    if (top < 0 || folder_remove(top, LISTING_NAME) < 0 ||
        (before->count == 0 && folder_remove(top, REPLICA_FILES) < 0))
        return error_errno(err, ERR_SYSTEM, "prepare a folder in %s", store->path);
    AUTO_CLOSE int fd = folder_open_beneath(top, REPLICA_FILES, true);
    AUTO_CLOSE int spares_fd = folder_open_beneath(top, SPARES_NAME, true);
    if (fd < 0 || spares_fd < 0 || fchmod(top, 0755) < 0 || fchmod(fd, 0755) < 0)
        return error_errno(err, ERR_SYSTEM, "create a folder in %s", store->path);
    keep_spares(fd, spares_fd, before, after, contents);
    bool has_failed =
        remove_stale(fd, before, after, err) < 0 || add_fresh(fd, before, after, contents, err) < 0;
    contents_done(contents);
    folder_remove(top, SPARES_NAME);
    if (has_failed)
        return -1;
    AUTO_BUFFER struct buffer bytes = listing_write(after);
    return file_create(top, LISTING_NAME, 0600, buffer_slice(&bytes), err);
}

int replica_copy(const struct store *store, const struct digest *from, const struct digest *to,
                 const struct listing *listing, struct contents *contents, struct error *err)
{
    AUTO_FREE char *files = path_join(from->text, REPLICA_FILES);
    AUTO_FREE char *spares = path_join(to->text, SPARES_NAME);
    AUTO_CLOSE int fd = folder_open(store->fd, files);
    AUTO_CLOSE int spares_fd = folder_open_beneath(store->fd, spares, true);
    if (fd < 0 || spares_fd < 0)
        return error_errno(err, ERR_SYSTEM, "create a folder in %s", store->path);
    for (const struct entry *entry = listing->entries; entry < listing->entries + listing->count;
         entry++)
        if (entry->kind == ENTRY_FILE && entry->size > 0 && !contents_find(contents, entry->note))
            add_spare(fd, spares_fd, entry, contents);
    return replica_update(store, to, &(struct listing){ 0 }, listing, contents, err);
}

size_t replica_bytes(const struct listing *listing)
{
    return (size_t)listing->bytes + (listing->count + 3) * BLOCK_BYTES + listing->stored_bytes;
}
