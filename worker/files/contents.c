#include "worker/files/contents.h"

#include <stdlib.h>

#include "shared/base/file.h"
#include "shared/store/reclaim.h"

#define PORTION_BYTES ((int64_t)(256 * KIB))

struct local_item {
    struct blob_store_item item;
    struct buffer bytes;
};

static void local_item_free(void *value)
{
    struct local_item *local = value;
    buffer_done(&local->bytes);
    free(local);
}

int contents_connect(struct contents *contents, struct error *err)
{
    const struct transfers *transfers = contents->transfers;
    if (!transfers->blobs)
        return error_set(err, ERR_NOT_SUPPORTED,
                         "`runfleet-worker once` has no blob store; keep files small and inline, "
                         "or send the request to a fleet");
    struct blob_store *blobs = &contents->blobs;
    if (blobs->script && redis_is_idle(blobs->redis))
        return 0;
    blob_store_done(blobs);
    if (blob_store_open(transfers->blobs, transfers->fleet, contents->tenant, blobs, err) == 0)
        return 0;
    blob_store_done(blobs);
    return -1;
}

void contents_done(struct contents *contents)
{
    blob_store_done(&contents->blobs);
    map_clear(&contents->local_items, local_item_free);
}

static struct local_item *find(const struct contents *contents, const char *digest)
{
    return map_get(&contents->local_items, slice_of(digest));
}

const struct blob_store_item *contents_find(const struct contents *contents, const char *digest)
{
    const struct local_item *local = find(contents, digest);
    return local ? &local->item : NULL;
}

bool contents_add(struct contents *contents, const struct blob_store_item *item)
{
    if (find(contents, item->digest.text))
        return false;
    struct local_item *local = NEW(struct local_item);
    local->item = *item;
    local->item.path = item->path ? local->item.digest.text : NULL;
    map_put(&contents->local_items, slice_of(item->digest.text), local);
    return true;
}

const struct blob_store_item *contents_add_bytes(struct contents *contents, struct buffer *bytes)
{
    const struct blob_store_item item = { digest_of(buffer_slice(bytes)),
                                          .size = (int64_t)bytes->size };
    bool is_new = contents_add(contents, &item);
    struct local_item *local = find(contents, item.digest.text);
    if (is_new) {
        local->bytes = buffer_take(bytes);
        local->item.bytes = buffer_text(&local->bytes);
    }
    return &local->item;
}

struct cursor {
    struct contents *contents;
    const struct entry *next, *end;
    bool is_within_file;
    contents_receiver *receive;
    void *context;
};

static bool is_remote(const struct contents *contents, const struct entry *entry)
{
    return entry->kind == ENTRY_FILE && entry->size > 0 && !find(contents, entry->note);
}

static int pass_on(struct cursor *cursor, struct slice bytes, bool is_last, struct error *err)
{
    const struct portion portion = { cursor->next, bytes, !cursor->is_within_file, is_last };
    cursor->is_within_file = !is_last;
    cursor->next += is_last;
    return cursor->receive(&portion, cursor->context, err);
}

static int pass_on_local(struct cursor *cursor, struct error *err)
{
    const struct entry *entry = cursor->next;
    if (entry->size == 0)
        return pass_on(cursor, slice_of(""), true, err);
    const struct blob_store_item *item = contents_find(cursor->contents, entry->note);
    if (item->size != entry->size)
        return error_set(err, ERR_FILES_UNAVAILABLE, "the listing is wrong about %.300s",
                         entry->path);
    if (item->bytes)
        return pass_on(cursor, (struct slice){ item->bytes, (size_t)item->size }, true, err);
    AUTO_CLOSE int own_fd = item->path ? openat(item->fd, item->path, O_RDONLY | O_CLOEXEC) : -1;
    int fd = item->path ? own_fd : item->fd;
    for (int64_t done = 0, size; done < item->size; done += size) {
        AUTO_BUFFER struct buffer bytes = { 0 };
        size = item->size - done < PORTION_BYTES ? item->size - done : PORTION_BYTES;
        if (fd_read_at(fd, item->offset + done, (size_t)size, &bytes) < 0)
            return error_errno(err, ERR_SYSTEM, "read %.300s", entry->path);
        if (pass_on(cursor, buffer_slice(&bytes), done + size == item->size, err) < 0)
            return -1;
    }
    return 0;
}

static int pass_on_until_remote(struct cursor *cursor, struct error *err)
{
    while (cursor->next < cursor->end && !is_remote(cursor->contents, cursor->next))
        if (pass_on_local(cursor, err) < 0)
            return -1;
    return 0;
}

static int on_chunk(size_t index, struct slice chunk, bool is_last, void *context,
                    struct error *err)
{
    (void)index;
    struct cursor *cursor = context;
    cursor->contents->fetched_bytes += (int64_t)chunk.size;
    return pass_on(cursor, chunk, is_last, err) < 0 ? -1 : pass_on_until_remote(cursor, err);
}

int contents_deliver(struct contents *contents, const struct listing *listing,
                     contents_receiver *receive, void *context, struct error *err)
{
    if (listing->count == 0)
        return 0;
    AUTO_FREE struct blob_store_item *items = memory_zeroed(listing->count, sizeof *items);
    size_t count = 0;
    for (size_t i = 0; i < listing->count; i++)
        if (is_remote(contents, &listing->entries[i]))
            items[count++] = blob_store_item_of(&listing->entries[i]);

    struct cursor cursor = { contents, listing->entries, listing->entries + listing->count,
                             false,    receive,          context };
    if (pass_on_until_remote(&cursor, err) < 0 ||
        (count > 0 && contents_connect(contents, err) < 0))
        return -1;
    return count > 0 ? blob_store_get(&contents->blobs, items, count, on_chunk, &cursor, err) : 0;
}

int contents_upload(struct contents *contents, const struct blob_store_item *items, size_t count,
                    int64_t keep_ms, struct error *err)
{
    if (count == 0)
        return 0;
    if (contents_connect(contents, err) < 0)
        return -1;
    return reclaim_and_put(&contents->blobs, contents->transfers->heads, items, count, keep_ms,
                           err);
}
