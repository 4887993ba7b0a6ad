#include "producer/client/files/blob_client.h"

#include <errno.h>

#include "shared/store/reclaim.h"

#define PROBE_MS 1000
/* A smaller transfer ends too soon for its progress to matter. */
#define SHOWN_BYTES_LEAST MIB

struct blob_client blob_client_new(const struct fleet *fleet, const char *tenant)
{
    return (struct blob_client){
        .fleet = fleet,
        .tenant = tenant,
        .scope = tenant_scope(tenant),
    };
}

void blob_client_done(struct blob_client *blobs)
{
    blob_store_done(&blobs->blob_store);
}

bool blob_client_answers(const struct blob_client *blobs)
{
    DONE(redis_address_done) struct redis_address address = { 0 };
    struct error err;
    if (blobs->fleet->read_redis_address(blobs->fleet, REDIS_FOR_BLOBS, &address, &err) == 0 &&
        redis_probe(&address, PROBE_MS, &err) == 0)
        return true;
    fleet_notice(blobs->fleet, NOTICE_DEBUG, "going on without the blob store: %s", err.message);
    return false;
}

static void count_bytes(void *context, int64_t bytes)
{
    struct blob_client *blobs = context;
    blobs->moved_bytes += (size_t)bytes;
    if (blobs->total_bytes >= SHOWN_BYTES_LEAST && blobs->moved_bytes <= blobs->total_bytes)
        progress_report(&blobs->progress, blobs->verb, blobs->moved_bytes, blobs->total_bytes);
}

int blob_client_connect(struct blob_client *blobs, struct error *err)
{
    if (!blobs->blob_store.redis || !redis_is_idle(blobs->blob_store.redis)) {
        DONE(redis_address_done) struct redis_address address = { 0 };
        blob_store_done(&blobs->blob_store);
        if (blobs->fleet->read_redis_address(blobs->fleet, REDIS_FOR_BLOBS, &address, err) < 0)
            return error_wrap(err, ERR_USAGE, "this needs the blob store");
        if (blob_store_open(&address, blobs->fleet->name, "", &blobs->blob_store, err) < 0)
            return -1;
    }
    blobs->blob_store.scope = blobs->scope;
    return 0;
}

void blob_client_use_tenant_of(struct blob_client *blobs, const struct json *result)
{
    if (json_get_string(result, "tenant"))
        blobs->scope = tenant_scope(json_get_string(result, "tenant"));
}

static int begin_moving(struct blob_client *blobs, const char *verb,
                        const struct blob_store_item *items, size_t count, struct error *err)
{
    if (blob_client_connect(blobs, err) < 0)
        return -1;
    blobs->blob_store.on_progress = count_bytes;
    blobs->blob_store.context = blobs;
    blobs->progress = progress_new(blobs->fleet);
    blobs->progress.counts_bytes = true;
    blobs->verb = verb;
    blobs->moved_bytes = blobs->total_bytes = 0;
    for (size_t i = 0; i < count; i++)
        blobs->total_bytes += (size_t)items[i].size;
    return 0;
}

static int end_moving(struct blob_client *blobs, int status)
{
    blobs->blob_store.on_progress = NULL;
    progress_clear(&blobs->progress);
    return status;
}

/* To make room, blobs that no workspace needs may be deleted. Only the workspaces' Redis knows
 * which. */
int blob_client_put(struct blob_client *blobs, const struct blob_store_item *items, size_t count,
                    struct error *err)
{
    DONE(redis_address_done) struct redis_address heads = { 0 };
    bool may_reclaim = blobs->fleet->has_redis;
    if ((may_reclaim &&
         blobs->fleet->read_redis_address(blobs->fleet, REDIS_FOR_RECEIPTS, &heads, err) < 0) ||
        begin_moving(blobs, "sent", items, count, err) < 0)
        return -1;
    struct blob_store *blob_store = &blobs->blob_store;
    return end_moving(
        blobs, may_reclaim
                   ? reclaim_and_put(blob_store, &heads, items, count, blob_store->keep_ms, err)
                   : blob_store_put(blob_store, items, count, blob_store->keep_ms, err));
}

int blob_client_put_bytes(struct blob_client *blobs, struct slice bytes, struct digest *ret_digest,
                          struct error *err)
{
    const struct blob_store_item item = { digest_of(bytes), (int64_t)bytes.size,
                                          .bytes = bytes.data };
    *ret_digest = item.digest;
    return blob_client_put(blobs, &item, 1, err);
}

int blob_client_get(struct blob_client *blobs, const struct blob_store_item *items, size_t count,
                    blob_store_receiver *receive, void *context, struct error *err)
{
    if (begin_moving(blobs, "fetched", items, count, err) < 0)
        return -1;
    return end_moving(blobs,
                      blob_store_get(&blobs->blob_store, items, count, receive, context, err));
}

int blob_client_find(struct blob_client *blobs, const char *digest,
                     struct blob_store_item *ret_item, struct error *err)
{
    *ret_item = (struct blob_store_item){ 0 };
    if (!digest_parse(digest, &ret_item->digest))
        return error_set(err, ERR_MALFORMED,
                         "a blob is named by its SHA-256, in 64 lowercase hex digits");
    return blob_client_connect(blobs, err) < 0
               ? -1
               : blob_store_find(&blobs->blob_store, ret_item, 0, err);
}

struct copy {
    struct blob_client *blobs;
    struct fd_writer *writer;
    size_t to_skip;
};

static int copy_chunk(size_t index, struct slice chunk, bool is_last, void *context,
                      struct error *err)
{
    (void)index, (void)is_last;
    struct copy *copy = context;
    size_t skipped = copy->to_skip < chunk.size ? copy->to_skip : chunk.size;
    copy->to_skip -= skipped;
    if (copy->writer->escapes) /* On a terminal, a progress bar would mingle with the bytes. */
        copy->blobs->total_bytes = 0;
    return fd_writer_write(copy->writer, slice_from(chunk, skipped)) < 0
               ? error_errno(err, ERR_SYSTEM, "write the output")
               : 0;
}

int blob_client_write_to(struct blob_client *blobs, const struct blob_store_item *item,
                         size_t skipped, struct fd_writer *writer, struct error *err)
{
    return blob_client_get(blobs, item, 1, copy_chunk, &(struct copy){ blobs, writer, skipped },
                           err);
}
