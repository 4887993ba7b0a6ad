#include "shared/store/blob_store.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shared/base/clock.h"
#include "shared/base/embed.h"
#include "shared/base/file.h"
#include "shared/base/text.h"

/* With its header, Redis then allocates just 512 KiB for a chunk. */
#define CHUNK_BYTES ((int64_t)(512 * KIB) - 16)
#define KEY_COST 400
#define UNDER_WAY_MAX 512
#define UNDER_WAY_BYTES_MAX (8 * CHUNK_BYTES)
#define ARTIFACT_VERSIONS_KEPT 1000
#define SWEEP_PAGE "2000"

EMBED_TEXT(blob_store_script, "shared/store/blob_store.lua");

struct action {
    const char *name;
    const char *member;
    int64_t keep_ms;
    const char *first;
    struct slice second;
    const char *third;
};

static void queue(struct blob_store *blob_store, struct action action)
{
    AUTO_FREE char *terms = blob_store_key(blob_store->fleet, "terms");
    AUTO_FREE char *index = blob_store_key(blob_store->fleet, "index");
    AUTO_FREE char *key = blob_store_key(blob_store->fleet, action.member);
    redis_queue(blob_store->redis,
                REDIS_COMMAND(slice_of("EVALSHA"), slice_of(blob_store->script), slice_of("3"),
                              slice_of(terms), slice_of(index), slice_of(key),
                              slice_of(action.name), slice_of(action.member),
                              slice_of(text_of_integer(action.keep_ms).text),
                              slice_of(action.first), action.second, slice_of(action.third)));
}

static int call(struct blob_store *blob_store, struct action action, struct redis_reply *ret_reply,
                struct error *err)
{
    queue(blob_store, action);
    return redis_await(blob_store->redis, ret_reply, err);
}

static int64_t term(const struct redis_reply *terms, size_t index, enum setting_id id, int64_t unit)
{
    int64_t value = redis_reply_integer(terms, index);
    return value > 0 ? value : strtoll(setting_table[id].fallback, NULL, 10) * unit;
}

int blob_store_open(const struct redis_address *address, const char *fleet, const char *tenant,
                    struct blob_store *blob_store, struct error *err)
{
    *blob_store = (struct blob_store){ .fleet = fleet, .scope = tenant_scope(tenant) };
    AUTO_FREE char *key = blob_store_key(blob_store->fleet, "terms");
    DONE(redis_reply_done) struct redis_reply sha = { 0 };
    DONE(redis_reply_done) struct redis_reply terms = { 0 };
    DONE(redis_reply_done) struct redis_reply memory = { 0 };
    if (redis_connect(address, &blob_store->redis, err) < 0)
        return -1;
    redis_queue(blob_store->redis, REDIS_WORDS("SCRIPT", "LOAD", blob_store_script));
    redis_queue(blob_store->redis, REDIS_WORDS("HMGET", key, "budget", "keep_ms"));
    if (redis_await(blob_store->redis, &sha, err) < 0 ||
        redis_await(blob_store->redis, &terms, err) < 0 ||
        (redis_call(blob_store->redis, REDIS_WORDS("INFO", "memory"), &memory, err) < 0 &&
         err->code == ERR_UNREACHABLE))
        return -1;

    blob_store->script = string_copy(redis_reply_text(&sha, 0));
    blob_store->budget = term(&terms, 0, SETTING_BLOB_MB, MIB);
    blob_store->keep_ms = term(&terms, 1, SETTING_BLOB_HOURS, MS_PER_HOUR);
    /* Builds take at most a quarter, so a quarter is always left to receipts. */
    AUTO_FREE char *most = redis_info_field(&memory, "maxmemory");
    int64_t half = most ? strtoll(most, NULL, 10) / 2 : 0;
    if (half > 0 && half < blob_store->budget)
        blob_store->budget = half;
    return 0;
}

void blob_store_done(struct blob_store *blob_store)
{
    redis_free(TAKE(blob_store->redis));
    free(TAKE(blob_store->script));
}

int blob_store_set_terms(struct blob_store *blob_store, int64_t budget, int64_t keep_ms,
                         struct error *err)
{
    AUTO_FREE char *key = blob_store_key(blob_store->fleet, "terms");
    return redis_call(blob_store->redis,
                      REDIS_WORDS("HSET", key, "version", "1", "budget",
                                  text_of_integer(budget).text, "keep_ms",
                                  text_of_integer(keep_ms).text),
                      NULL, err);
}

static int64_t count_chunks(const struct blob_store_item *item)
{
    return item->size == 0 ? 1 : (item->size + CHUNK_BYTES - 1) / CHUNK_BYTES;
}

static int64_t chunk_size(const struct blob_store_item *item, int64_t chunk)
{
    int64_t left = item->size - chunk * CHUNK_BYTES;
    return left < CHUNK_BYTES ? left : CHUNK_BYTES;
}

static void report(const struct blob_store *blob_store, int64_t bytes)
{
    if (blob_store->on_progress)
        blob_store->on_progress(blob_store->context, bytes);
}

struct upload {
    struct blob_store *blob_store;
    int64_t keep_ms;
    size_t under_way;
    int64_t under_way_bytes;
};

static int settle(struct upload *upload, struct error *err)
{
    int status = 0;
    for (; upload->under_way > 0; upload->under_way--) {
        DONE(redis_reply_done) struct redis_reply reply = { 0 };
        if (redis_await(upload->blob_store->redis, &reply, err) < 0)
            return -1;
        if (!text_equal(redis_reply_text(&reply, 0), "stored"))
            status = error_set(err, ERR_UNREACHABLE,
                               "a blob vanished from Redis while it was sent; try again");
    }
    report(upload->blob_store, upload->under_way_bytes);
    upload->under_way_bytes = 0;
    return status;
}

static int read_chunk(const struct blob_store_item *item, int fd, int64_t chunk, struct buffer *out)
{
    size_t size = (size_t)chunk_size(item, chunk);
    buffer_truncate(out, 0);
    if (item->bytes) {
        buffer_add(out, item->bytes + chunk * CHUNK_BYTES, size);
        return 0;
    }
    return fd_read_at(fd, item->offset + chunk * CHUNK_BYTES, size, out);
}

static int send_item(struct upload *upload, const struct blob_store_item *item, struct error *err)
{
    const char *name = item->path ? item->path : item->digest.text;
    AUTO_FREE char *member = blob_member(upload->blob_store->scope, item->digest.text);
    AUTO_CLOSE int own_fd = item->path ? openat(item->fd, item->path, O_RDONLY | O_CLOEXEC) : -1;
    AUTO_BUFFER struct buffer bytes = { 0 };
    AUTO_HASHER struct hasher *hasher = hasher_new();
    if (item->path && own_fd < 0)
        return error_errno(err, ERR_SYSTEM, "read %.300s", name);
    for (int64_t chunk = 0; chunk < count_chunks(item); chunk++) {
        bool is_last = chunk + 1 == count_chunks(item);
        if (read_chunk(item, item->path ? own_fd : item->fd, chunk, &bytes) < 0)
            return error_errno(err, ERR_SYSTEM, "read %.300s", name);
        hasher_add(hasher, buffer_slice(&bytes));
        if (is_last && !text_equal(hasher_end(hasher).text, item->digest.text))
            return error_set(err, ERR_SYSTEM, "%.300s changed while it was sent; try again", name);
        queue(upload->blob_store,
              (struct action){ "chunk", member, upload->keep_ms, text_of_integer(chunk).text,
                               buffer_slice(&bytes), is_last ? "last" : "" });
        upload->under_way_bytes += (int64_t)bytes.size;
        if ((++upload->under_way >= UNDER_WAY_MAX ||
             upload->under_way_bytes >= UNDER_WAY_BYTES_MAX) &&
            settle(upload, err) < 0)
            return -1;
    }
    return 0;
}

/* Gives back the room of blobs that will not be sent after all. */
static int withdraw(struct blob_store *blob_store, const struct blob_store_item *items,
                    size_t count, const bool *wanted, struct error *err)
{
    size_t asked = 0;
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *member = blob_member(blob_store->scope, items[i].digest.text);
        if (wanted[i])
            queue(blob_store, (struct action){ "withdraw", .member = member });
        asked += wanted[i];
    }
    return redis_await_all(blob_store->redis, asked, err);
}

/* The allocator rounds the last chunk up by as much as a quarter. */
static int offer(struct upload *upload, const struct blob_store_item *items, size_t count,
                 bool *ret_wanted, struct error *err)
{
    struct blob_store *blob_store = upload->blob_store;
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *member = blob_member(blob_store->scope, items[i].digest.text);
        int64_t cost = items[i].size + items[i].size % CHUNK_BYTES / 4 + KEY_COST;
        queue(blob_store, (struct action){ "offer", member, upload->keep_ms,
                                           text_of_integer(items[i].size).text,
                                           slice_of(text_of_integer(cost).text),
                                           text_of_integer(blob_store->budget).text });
    }
    bool is_full = false;
    for (size_t i = 0; i < count; i++) {
        DONE(redis_reply_done) struct redis_reply reply = { 0 };
        if (redis_await(blob_store->redis, &reply, err) < 0)
            return -1;
        is_full |= text_equal(redis_reply_text(&reply, 0), "full");
        ret_wanted[i] = text_equal(redis_reply_text(&reply, 0), "wanted");
    }
    if (is_full && withdraw(blob_store, items, count, ret_wanted, err) < 0)
        return -1;
    if (is_full)
        return error_set(err, ERR_BLOB_STORE_FULL,
                         "the files do not fit into the blob store's %" PRId64
                         " MB, which is --blob-mb or half of its Redis's maxmemory; raise that, "
                         "lower --blob-hours, or delete workspaces",
                         blob_store->budget / (int64_t)MIB);
    return 0;
}

int blob_store_put(struct blob_store *blob_store, const struct blob_store_item *items, size_t count,
                   int64_t keep_ms, struct error *err)
{
    struct upload upload = { blob_store, .keep_ms = keep_ms };
    for (size_t batch; count > 0; items += batch, count -= batch) {
        bool wanted[UNDER_WAY_MAX];
        batch = count < UNDER_WAY_MAX ? count : UNDER_WAY_MAX;
        if (offer(&upload, items, batch, wanted, err) < 0)
            return -1;
        for (size_t i = 0; i < batch; i++) {
            if (!wanted[i])
                report(blob_store, items[i].size);
            else if (send_item(&upload, &items[i], err) < 0)
                return -1;
        }
        if (settle(&upload, err) < 0)
            return -1;
    }
    return 0;
}

static int missing(const struct digest *digest, struct error *err)
{
    return error_set(err, ERR_FILES_UNAVAILABLE,
                     "the blob store has no blob %s of this tenant; it may have expired, or lie "
                     "under another --tenant or --blob-redis-url",
                     digest->text);
}

int blob_store_find(struct blob_store *blob_store, struct blob_store_item *item, int64_t keep_ms,
                    struct error *err)
{
    AUTO_FREE char *member = blob_member(blob_store->scope, item->digest.text);
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    if (call(blob_store, (struct action){ "find", member, .keep_ms = keep_ms }, &reply, err) < 0)
        return -1;
    return text_to_integer(redis_reply_text(&reply, 0), &item->size) && item->size >= 0
               ? 0
               : missing(&item->digest, err);
}

static bool has_blob(const struct entry *entry)
{
    return entry->kind == ENTRY_FILE && entry->size > 0;
}

static int keep_batch(struct blob_store *blob_store, const struct entry *entries, size_t count,
                      int64_t keep_ms, struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        if (!has_blob(&entries[i]))
            continue;
        AUTO_FREE char *member = blob_member(blob_store->scope, entries[i].note);
        queue(blob_store, (struct action){ "find", member, .keep_ms = keep_ms });
    }
    int status = 0;
    for (size_t i = 0; i < count; i++) {
        if (!has_blob(&entries[i]))
            continue;
        DONE(redis_reply_done) struct redis_reply reply = { 0 };
        if (redis_await(blob_store->redis, &reply, err) < 0)
            return -1;
        struct blob_store_item item = blob_store_item_of(&entries[i]);
        if (redis_reply_integer(&reply, 0) != item.size)
            status = missing(&item.digest, err);
    }
    return status;
}

int blob_store_keep_listed(struct blob_store *blob_store, const struct listing *listing,
                           int64_t keep_ms, struct error *err)
{
    for (size_t done = 0, batch; done < listing->count; done += batch) {
        batch = listing->count - done < UNDER_WAY_MAX ? listing->count - done : UNDER_WAY_MAX;
        if (keep_batch(blob_store, listing->entries + done, batch, keep_ms, err) < 0)
            return -1;
    }
    return 0;
}

struct cursor {
    size_t item;
    int64_t chunk;
};

static void step(struct cursor *cursor, const struct blob_store_item *items)
{
    if (++cursor->chunk == count_chunks(&items[cursor->item]))
        *cursor = (struct cursor){ cursor->item + 1, 0 };
}

/* Gives how many chunks it has asked for. */
static size_t ask(struct blob_store *blob_store, const struct blob_store_item *items, size_t count,
                  struct cursor next)
{
    size_t asked = 0;
    for (int64_t bytes = 0;
         next.item < count && asked < UNDER_WAY_MAX && bytes < UNDER_WAY_BYTES_MAX; asked++) {
        AUTO_FREE char *member = blob_member(blob_store->scope, items[next.item].digest.text);
        AUTO_FREE char *key = blob_store_key(blob_store->fleet, member);
        redis_queue(blob_store->redis, REDIS_WORDS("HGET", key, text_of_integer(next.chunk).text));
        bytes += chunk_size(&items[next.item], next.chunk);
        step(&next, items);
    }
    return asked;
}

/* Dropping it lets the next who has the content send it again. */
static int damaged(struct blob_store *blob_store, const struct digest *digest, struct error *err)
{
    AUTO_FREE char *member = blob_member(blob_store->scope, digest->text);
    call(blob_store, (struct action){ "drop", .member = member }, NULL, err);
    return error_set(err, ERR_FILES_UNAVAILABLE,
                     "the blob %s in Redis does not match its digest; send it again", digest->text);
}

int blob_store_get(struct blob_store *blob_store, const struct blob_store_item *items, size_t count,
                   blob_store_receiver *receive, void *context, struct error *err)
{
    AUTO_HASHER struct hasher *hasher = hasher_new();
    size_t asked = 0;
    int status = 0;
    const struct digest *mismatch = NULL;
    for (struct cursor at = { 0 }; at.item < count && status == 0; step(&at, items), asked--) {
        const struct blob_store_item *item = &items[at.item];
        asked = asked > 0 ? asked : ask(blob_store, items, count, at);
        DONE(redis_reply_done) struct redis_reply reply = { 0 };
        if (redis_await(blob_store->redis, &reply, err) < 0)
            return -1;
        struct slice chunk = reply.count > 0 ? buffer_slice(reply.items) : slice_of("");
        bool is_last = at.chunk + 1 == count_chunks(item);
        hasher_add(hasher, chunk);
        if ((int64_t)chunk.size != chunk_size(item, at.chunk))
            status = missing(&item->digest, err);
        else if (is_last && !text_equal(hasher_end(hasher).text, item->digest.text))
            mismatch = &item->digest;
        else
            status = receive(at.item, chunk, is_last, context, err);
        status = mismatch ? -1 : status;
        report(blob_store, (int64_t)chunk.size);
    }
    redis_await_all(blob_store->redis, asked, &(struct error){ 0 });

    /* A listing may state too small a size, and that is not the blob's fault. */
    struct blob_store_item stored = { .digest = mismatch ? *mismatch : (struct digest){ "" } };
    if (mismatch && (blob_store_find(blob_store, &stored, 0, err) < 0 ||
                     stored.size != CONTAINER_OF(mismatch, struct blob_store_item, digest)->size))
        return missing(mismatch, err);
    return mismatch ? damaged(blob_store, mismatch, err) : status;
}

static int append(size_t index, struct slice chunk, bool is_last, void *out, struct error *err)
{
    (void)index, (void)is_last, (void)err;
    buffer_add_slice(out, chunk);
    return 0;
}

int blob_store_load(struct blob_store *blob_store, const struct digest *digest, size_t limit,
                    struct buffer *out, struct error *err)
{
    struct blob_store_item item = { .digest = *digest };
    if (blob_store_find(blob_store, &item, 0, err) < 0)
        return -1;
    if ((size_t)item.size > limit)
        return error_set(err, ERR_FILES_UNAVAILABLE,
                         "the blob %s has %" PRId64 " bytes, and the limit for this use is %zu",
                         digest->text, item.size, limit);
    return blob_store_get(blob_store, &item, 1, append, out, err);
}

int blob_store_load_listing(struct blob_store *blob_store, const struct digest *digest,
                            struct listing *listing, struct error *err)
{
    AUTO_BUFFER struct buffer bytes = { 0 };
    if (blob_store_load(blob_store, digest, LISTING_BYTES_MAX + KIB, &bytes, err) < 0)
        return -1;
    return listing_read(buffer_slice(&bytes), listing, err) < 0
               ? error_wrap(err, ERR_MALFORMED, "the blob %s", digest->text)
               : 0;
}

struct blob_store_item blob_store_item_of(const struct entry *file)
{
    struct blob_store_item item = { .size = file->size };
    digest_parse(file->note, &item.digest);
    return item;
}

int blob_store_add_artifact(struct blob_store *blob_store, const char *name,
                            const struct digest *digest, int64_t keep_ms, int64_t *ret_version,
                            struct error *err)
{
    AUTO_FREE char *member = artifact_member(blob_store->scope, name);
    AUTO_FREE char *blob = blob_member(blob_store->scope, digest->text);
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    if (call(blob_store,
             (struct action){ "add_artifact", member, keep_ms, digest->text,
                              slice_of(text_of_integer(ARTIFACT_VERSIONS_KEPT).text), blob },
             &reply, err) < 0)
        return -1;
    *ret_version = redis_reply_integer(&reply, 0);
    return 0;
}

int blob_store_find_artifact(struct blob_store *blob_store, const char *name, int64_t version,
                             int64_t keep_ms, struct blob_store_item *ret_item, struct error *err)
{
    AUTO_FREE char *member = artifact_member(blob_store->scope, name);
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    if (call(blob_store,
             (struct action){ "find_artifact", member, keep_ms,
                              .first = text_of_integer(version).text },
             &reply, err) < 0)
        return -1;
    if (!digest_parse(redis_reply_text(&reply, 0), &ret_item->digest))
        return error_set(err, ERR_FILES_UNAVAILABLE,
                         "this tenant has no artifact \"%.200s\"%s; it may have expired", name,
                         version > 0 ? " of that version" : "");
    return blob_store_find(blob_store, ret_item, keep_ms, err);
}

int blob_store_now(struct blob_store *blob_store, int64_t *ret_ms, struct error *err)
{
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    if (call(blob_store, (struct action){ "now", .member = "" }, &reply, err) < 0)
        return -1;
    *ret_ms = redis_reply_integer(&reply, 0);
    return 0;
}

int blob_store_sweep(struct blob_store *blob_store, int64_t before_ms, const struct map *listed,
                     struct error *err)
{
    AUTO_FREE char *index = blob_store_key(blob_store->fleet, "index");
    AUTO_FREE char *end = string_format("(%" PRId64, before_ms);
    for (int64_t passed = 0;;) {
        DONE(redis_reply_done) struct redis_reply page = { 0 };
        if (redis_call(blob_store->redis,
                       REDIS_WORDS("ZRANGEBYSCORE", index, "-inf", end, "LIMIT",
                                   text_of_integer(passed).text, SWEEP_PAGE),
                       &page, err) < 0)
            return -1;
        size_t dropped = 0;
        for (size_t i = 0; i < page.count; i++) {
            if (map_get(listed, buffer_slice(&page.items[i]))) {
                passed++;
                continue;
            }
            queue(blob_store,
                  (struct action){ "drop", redis_reply_text(&page, i), .first = end + 1 });
            dropped++;
        }
        if (page.count == 0 || redis_await_all(blob_store->redis, dropped, err) < 0)
            return page.count == 0 ? 0 : -1;
    }
}
