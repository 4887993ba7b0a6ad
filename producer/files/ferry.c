#include "producer/files/ferry.h"

#include <errno.h>

#include "shared/base/log.h"
#include "shared/redis/reclaim.h"

#define PROBE_MS 1000
/* Less moves too quickly for a bar. */
#define SHOWN_BYTES_LEAST MIB

struct ferry ferry_new(const struct settings *settings, const char *tenant)
{
    return (struct ferry){
        .settings = settings,
        .tenant = tenant,
        .scope = stash_scope(tenant),
    };
}

void ferry_done(struct ferry *ferry)
{
    stash_done(&ferry->stash);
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
    if (!ferry->stash.redis || !redis_is_idle(ferry->stash.redis)) {
        DONE(redis_address_done) struct redis_address address = { 0 };
        stash_done(&ferry->stash);
        if (redis_address_read(settings, SETTING_BLOB_REDIS_URL, &address, err) < 0)
            return error_wrap(err, ERR_USAGE, "this needs the blob store");
        if (stash_open(&address, settings_text(settings, SETTING_FLEET), "", &ferry->stash, err) <
            0)
            return -1;
    }
    ferry->stash.scope = ferry->scope;
    return 0;
}

void ferry_follow_result(struct ferry *ferry, const struct json *result)
{
    if (json_get_string(result, "tenant"))
        ferry->scope = stash_scope(json_get_string(result, "tenant"));
}

static int begin_moving(struct ferry *ferry, const char *verb, const struct stash_item *items,
                        size_t count, struct error *err)
{
    if (ferry_reach(ferry, err) < 0)
        return -1;
    ferry->stash.on_progress = show_progress;
    ferry->stash.context = ferry;
    ferry->progress = progress_new();
    ferry->verb = verb;
    ferry->moved_bytes = ferry->total_bytes = 0;
    for (size_t i = 0; i < count; i++)
        ferry->total_bytes += (size_t)items[i].size;
    return 0;
}

static int end_moving(struct ferry *ferry, int status)
{
    ferry->stash.on_progress = NULL;
    progress_clear(&ferry->progress);
    return status;
}

/* Only the workspaces' heads say which blobs may go to make room. */
int ferry_put(struct ferry *ferry, const struct stash_item *items, size_t count, struct error *err)
{
    DONE(redis_address_done) struct redis_address heads = { 0 };
    bool may_reclaim = settings_text(ferry->settings, SETTING_REDIS_URL);
    if ((may_reclaim && redis_address_read(ferry->settings, SETTING_REDIS_URL, &heads, err) < 0) ||
        begin_moving(ferry, "sent", items, count, err) < 0)
        return -1;
    struct stash *stash = &ferry->stash;
    return end_moving(ferry, may_reclaim
                                 ? reclaim_and_put(stash, &heads, items, count, stash->keep_ms, err)
                                 : stash_put(stash, items, count, stash->keep_ms, err));
}

int ferry_put_bytes(struct ferry *ferry, struct slice bytes, struct digest *ret_digest,
                    struct error *err)
{
    const struct stash_item item = { digest_of(bytes), (int64_t)bytes.size, .bytes = bytes.data };
    *ret_digest = item.digest;
    return ferry_put(ferry, &item, 1, err);
}

int ferry_get(struct ferry *ferry, const struct stash_item *items, size_t count,
              stash_receiver *receive, void *context, struct error *err)
{
    if (begin_moving(ferry, "fetched", items, count, err) < 0)
        return -1;
    return end_moving(ferry, stash_get(&ferry->stash, items, count, receive, context, err));
}

int ferry_find(struct ferry *ferry, const char *digest, struct stash_item *ret_item,
               struct error *err)
{
    *ret_item = (struct stash_item){ 0 };
    if (!digest_parse(digest, &ret_item->digest))
        return error_set(err, ERR_MALFORMED,
                         "a blob is named by its SHA-256, in 64 lowercase hex digits");
    return ferry_reach(ferry, err) < 0 ? -1 : stash_find(&ferry->stash, ret_item, 0, err);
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

int ferry_pour(struct ferry *ferry, const struct stash_item *item, size_t skipped,
               struct outlet *outlet, struct error *err)
{
    return ferry_get(ferry, item, 1, pour, &(struct pouring){ ferry, outlet, skipped }, err);
}
