#include "producer/files/ferry.h"

#include <errno.h>

#include "shared/base/log.h"
#include "shared/store/reclaim.h"

#define PROBE_MS 1000
/* Less moves too quickly for a bar. */
#define SHOWN_BYTES_LEAST MIB

struct ferry ferry_new(const struct settings *settings, const char *tenant)
{
    return (struct ferry){
        .settings = settings,
        .tenant = tenant,
        .scope = blob_store_scope(tenant),
    };
}

void ferry_done(struct ferry *ferry)
{
    blob_store_done(&ferry->blob_store);
}

bool ferry_is_named(const struct ferry *ferry)
{
    return settings_text(ferry->settings, SETTING_BLOB_REDIS_URL) ||
           settings_text(ferry->settings, SETTING_REDIS_URL);
}

bool ferry_answers(const struct ferry *ferry)
{
    DONE(redis_address_done) struct redis_address address = { 0 };
    struct error err;
    if (redis_address_read(ferry->settings, SETTING_BLOB_REDIS_URL, &address, &err) == 0 &&
        redis_probe(&address, PROBE_MS, &err) == 0)
        return true;
    log_debug("going on without the blob store: %s", err.message);
    return false;
}

static void show_progress(void *context, int64_t bytes)
{
    struct ferry *ferry = context;
    ferry->moved_bytes += (size_t)bytes;
    if (ferry->total_bytes >= SHOWN_BYTES_LEAST && ferry->moved_bytes <= ferry->total_bytes)
        progress_show_bytes(&ferry->progress, ferry->verb, ferry->moved_bytes, ferry->total_bytes);
}

int ferry_reach(struct ferry *ferry, struct error *err)
{
    const struct settings *settings = ferry->settings;
    if (!ferry->blob_store.redis || !redis_is_idle(ferry->blob_store.redis)) {
        DONE(redis_address_done) struct redis_address address = { 0 };
        blob_store_done(&ferry->blob_store);
        if (redis_address_read(settings, SETTING_BLOB_REDIS_URL, &address, err) < 0)
            return error_wrap(err, ERR_USAGE, "this needs the blob store");
        if (blob_store_open(&address, settings_text(settings, SETTING_FLEET), "",
                            &ferry->blob_store, err) < 0)
            return -1;
    }
    ferry->blob_store.scope = ferry->scope;
    return 0;
}

void ferry_follow_result(struct ferry *ferry, const struct json *result)
{
    if (json_get_string(result, "tenant"))
        ferry->scope = blob_store_scope(json_get_string(result, "tenant"));
}

static int begin_moving(struct ferry *ferry, const char *verb, const struct blob_store_item *items,
                        size_t count, struct error *err)
{
    if (ferry_reach(ferry, err) < 0)
        return -1;
    ferry->blob_store.on_progress = show_progress;
    ferry->blob_store.context = ferry;
    ferry->progress = progress_new();
    ferry->verb = verb;
    ferry->moved_bytes = ferry->total_bytes = 0;
    for (size_t i = 0; i < count; i++)
        ferry->total_bytes += (size_t)items[i].size;
    return 0;
}

static int end_moving(struct ferry *ferry, int status)
{
    ferry->blob_store.on_progress = NULL;
    progress_clear(&ferry->progress);
    return status;
}

/* Only the workspaces' heads say which blobs may go to make room. */
int ferry_put(struct ferry *ferry, const struct blob_store_item *items, size_t count,
              struct error *err)
{
    DONE(redis_address_done) struct redis_address heads = { 0 };
    bool may_reclaim = settings_text(ferry->settings, SETTING_REDIS_URL);
    if ((may_reclaim && redis_address_read(ferry->settings, SETTING_REDIS_URL, &heads, err) < 0) ||
        begin_moving(ferry, "sent", items, count, err) < 0)
        return -1;
    struct blob_store *blob_store = &ferry->blob_store;
    return end_moving(
        ferry, may_reclaim
                   ? reclaim_and_put(blob_store, &heads, items, count, blob_store->keep_ms, err)
                   : blob_store_put(blob_store, items, count, blob_store->keep_ms, err));
}

int ferry_put_bytes(struct ferry *ferry, struct slice bytes, struct digest *ret_digest,
                    struct error *err)
{
    const struct blob_store_item item = { digest_of(bytes), (int64_t)bytes.size,
                                          .bytes = bytes.data };
    *ret_digest = item.digest;
    return ferry_put(ferry, &item, 1, err);
}

int ferry_get(struct ferry *ferry, const struct blob_store_item *items, size_t count,
              blob_store_receiver *receive, void *context, struct error *err)
{
    if (begin_moving(ferry, "fetched", items, count, err) < 0)
        return -1;
    return end_moving(ferry,
                      blob_store_get(&ferry->blob_store, items, count, receive, context, err));
}

int ferry_find(struct ferry *ferry, const char *digest, struct blob_store_item *ret_item,
               struct error *err)
{
    *ret_item = (struct blob_store_item){ 0 };
    if (!digest_parse(digest, &ret_item->digest))
        return error_set(err, ERR_MALFORMED,
                         "a blob is named by its SHA-256, in 64 lowercase hex digits");
    return ferry_reach(ferry, err) < 0 ? -1 : blob_store_find(&ferry->blob_store, ret_item, 0, err);
}

struct pouring {
    struct ferry *ferry;
    struct outlet *outlet;
    size_t to_skip;
};

static int pour(size_t index, struct slice chunk, bool is_last, void *context, struct error *err)
{
    (void)index, (void)is_last;
    struct pouring *pouring = context;
    size_t skipped = pouring->to_skip < chunk.size ? pouring->to_skip : chunk.size;
    pouring->to_skip -= skipped;
    pouring->ferry->progress.is_enabled &= !pouring->outlet->escapes; /* They would mingle. */
    return outlet_write(pouring->outlet, slice_from(chunk, skipped)) < 0
               ? error_errno(err, ERR_SYSTEM, "write the output")
               : 0;
}

int ferry_pour(struct ferry *ferry, const struct blob_store_item *item, size_t skipped,
               struct outlet *outlet, struct error *err)
{
    return ferry_get(ferry, item, 1, pour, &(struct pouring){ ferry, outlet, skipped }, err);
}
