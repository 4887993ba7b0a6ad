#include "worker/files/supply.h"

#include <stdlib.h>

#include "shared/base/file.h"
#include "shared/store/reclaim.h"

#define PORTION_BYTES ((int64_t)(256 * KIB))

struct morsel {
    struct blob_store_item item;
    struct buffer bytes;
};

static void morsel_free(void *value)
{
    struct morsel *morsel = value;
    buffer_done(&morsel->bytes);
    free(morsel);
}

int supply_blob_store(struct supply *supply, struct blob_store **ret_blob_store, struct error *err)
{
    const struct transfers *transfers = supply->transfers;
    if (!transfers->blobs)
        return error_set(err, ERR_NOT_SUPPORTED,
                         "`runfleet-worker once` has no blob store; keep files small and inline, "
                         "or send the request to a fleet");
    if (supply->blob_store.script && !redis_is_idle(supply->blob_store.redis))
        supply_hang_up(supply);
    if (!supply->blob_store.script &&
        blob_store_open(transfers->blobs, transfers->fleet, supply->tenant, &supply->blob_store,
                        err) < 0) {
        supply_hang_up(supply);
        return -1;
    }
    *ret_blob_store = &supply->blob_store;
    return 0;
}

void supply_hang_up(struct supply *supply)
{
    blob_store_done(&supply->blob_store);
}

void supply_done(struct supply *supply)
{
    supply_hang_up(supply);
    map_clear(&supply->at_hand, morsel_free);
}

static struct morsel *find(const struct supply *supply, const char *digest)
{
    return map_get(&supply->at_hand, slice_of(digest));
}

const struct blob_store_item *supply_find(const struct supply *supply, const char *digest)
{
    const struct morsel *morsel = find(supply, digest);
    return morsel ? &morsel->item : NULL;
}

bool supply_add(struct supply *supply, const struct blob_store_item *item)
{
    if (find(supply, item->digest.text))
        return false;
    struct morsel *morsel = NEW(struct morsel);
    morsel->item = *item;
    morsel->item.path = item->path ? morsel->item.digest.text : NULL;
    map_put(&supply->at_hand, slice_of(item->digest.text), morsel);
    return true;
}

const struct blob_store_item *supply_add_bytes(struct supply *supply, struct buffer *bytes)
{
    const struct blob_store_item item = { digest_of(buffer_slice(bytes)),
                                          .size = (int64_t)bytes->size };
    bool is_new = supply_add(supply, &item);
    struct morsel *morsel = find(supply, item.digest.text);
    if (is_new) {
        morsel->bytes = buffer_take(bytes);
        morsel->item.bytes = buffer_text(&morsel->bytes);
    }
    return &morsel->item;
}

struct delivery_round {
    struct supply *supply;
    const struct entry *next, *end;
    bool is_amid_file;
    supply_receiver *receive;
    void *context;
};

static bool is_remote(const struct supply *supply, const struct entry *entry)
{
    return entry->kind == ENTRY_FILE && entry->size > 0 && !find(supply, entry->note);
}

static int pass_on(struct delivery_round *round, struct slice bytes, bool is_last,
                   struct error *err)
{
    const struct portion portion = { round->next, bytes, !round->is_amid_file, is_last };
    round->is_amid_file = !is_last;
    round->next += is_last;
    return round->receive(&portion, round->context, err);
}

static int pass_on_local(struct delivery_round *round, struct error *err)
{
    const struct entry *entry = round->next;
    if (entry->size == 0)
        return pass_on(round, slice_of(""), true, err);
    const struct blob_store_item *item = supply_find(round->supply, entry->note);
    if (item->size != entry->size)
        return error_set(err, ERR_FILES_UNAVAILABLE, "the listing is wrong about %.300s",
                         entry->path);
    if (item->bytes)
        return pass_on(round, (struct slice){ item->bytes, (size_t)item->size }, true, err);
    AUTO_CLOSE int own_fd = item->path ? openat(item->fd, item->path, O_RDONLY | O_CLOEXEC) : -1;
    for (int64_t done = 0, size; done < item->size; done += size) {
        AUTO_BUFFER struct buffer bytes = { 0 };
        size = item->size - done < PORTION_BYTES ? item->size - done : PORTION_BYTES;
        if (fd_read_at(item->path ? own_fd : item->fd, item->offset + done, (size_t)size, &bytes) <
            0)
            return error_errno(err, ERR_SYSTEM, "read %.300s", entry->path);
        if (pass_on(round, buffer_slice(&bytes), done + size == item->size, err) < 0)
            return -1;
    }
    return 0;
}

static int pass_on_until_remote(struct delivery_round *round, struct error *err)
{
    while (round->next < round->end && !is_remote(round->supply, round->next))
        if (pass_on_local(round, err) < 0)
            return -1;
    return 0;
}

static int on_chunk(size_t index, struct slice chunk, bool is_last, void *context,
                    struct error *err)
{
    (void)index;
    struct delivery_round *round = context;
    round->supply->fetched_bytes += (int64_t)chunk.size;
    return pass_on(round, chunk, is_last, err) < 0 ? -1 : pass_on_until_remote(round, err);
}

int supply_deliver(struct supply *supply, const struct listing *listing, supply_receiver *receive,
                   void *context, struct error *err)
{
    if (listing->count == 0)
        return 0;
    AUTO_FREE struct blob_store_item *items = memory_zeroed(listing->count, sizeof *items);
    size_t count = 0;
    for (size_t i = 0; i < listing->count; i++)
        if (is_remote(supply, &listing->entries[i]))
            items[count++] = blob_store_item_of(&listing->entries[i]);

    struct delivery_round round = {
        supply, listing->entries, listing->entries + listing->count, false, receive, context,
    };
    struct blob_store *blob_store = NULL;
    if (pass_on_until_remote(&round, err) < 0 ||
        (count > 0 && supply_blob_store(supply, &blob_store, err) < 0))
        return -1;
    return count > 0 ? blob_store_get(blob_store, items, count, on_chunk, &round, err) : 0;
}

int supply_upload(struct supply *supply, const struct blob_store_item *items, size_t count,
                  int64_t keep_ms, struct error *err)
{
    struct blob_store *blob_store = NULL;
    if (count == 0)
        return 0;
    if (supply_blob_store(supply, &blob_store, err) < 0)
        return -1;
    return reclaim_and_put(blob_store, supply->transfers->heads, items, count, keep_ms, err);
}
