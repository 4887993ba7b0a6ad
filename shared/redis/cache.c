#include "shared/redis/cache.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/clock.h"
#include "shared/base/embed.h"
#include "shared/base/text.h"

#define SHARE_OF_MAXMEMORY 4
#define FIELDS_PER_ROW 6

EMBED_TEXT(cache_script, "shared/redis/cache.lua");

struct action {
    const char *name;
    const struct cache_claim *claim;
    struct slice arguments[3];
};

static char *entry_key(const struct cache *cache, const char *key)
{
    return string_format("%s:cache:entry:%s", cache->fleet, key);
}

static int call(const struct cache *cache, const struct action *action,
                struct redis_reply *ret_reply, struct error *err)
{
    AUTO_FREE char *index = string_format("%s:cache:index", cache->fleet);
    AUTO_FREE char *mark = string_format("%s:cache:cleared", cache->fleet);
    AUTO_FREE char *entry = entry_key(cache, action->claim->key);
    AUTO_FREE char *lease = string_format("%" PRId64, cache->lease_ms);
    AUTO_FREE char *lifetime = string_format("%" PRId64, cache->lifetime_ms);
    return redis_call(cache->redis,
                      REDIS_COMMAND(slice_of("EVAL"), slice_of(cache_script), slice_of("3"),
                                    slice_of(index), slice_of(mark), slice_of(entry),
                                    slice_of(action->name), slice_of(action->claim->owner.text),
                                    slice_of(lease), slice_of(lifetime), action->arguments[0],
                                    action->arguments[1], action->arguments[2]),
                      ret_reply, err);
}

static int call_as_owner(const struct cache *cache, const struct action *action, struct error *err)
{
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    if (call(cache, action, &reply, err) < 0)
        return -1;
    if (text_equal(redis_reply_text(&reply, 0), "yours"))
        return 0;
    return error_set(err, ERR_SYSTEM, "its lease ran out, or the cache was cleared meanwhile");
}

int cache_acquire(const struct cache *cache, const struct cache_claim *claim,
                  struct slice distrusted, enum cache_state *ret_state,
                  struct buffer *ret_description, struct error *err)
{
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    if (call(cache, &(struct action){ "acquire", claim, { distrusted } }, &reply, err) < 0)
        return -1;
    *ret_state = text_equal(redis_reply_text(&reply, 0), "yours") ? CACHE_YOURS : CACHE_BUSY;
    if (reply.count == 2) {
        *ret_state = CACHE_READY;
        *ret_description = buffer_take(&reply.items[1]);
    }
    return 0;
}

int cache_renew(const struct cache *cache, const struct cache_claim *claim, struct error *err)
{
    return call(cache, &(struct action){ .name = "renew", claim }, NULL, err);
}

int cache_release(const struct cache *cache, const struct cache_claim *claim, struct error *err)
{
    return call(cache, &(struct action){ .name = "release", claim }, NULL, err);
}

/* A server that will not tell is taken to have no limit. */
static size_t leave_room_for_receipts(struct redis *redis, size_t budget)
{
    DONE(redis_reply_done) struct redis_reply info = { 0 };
    redis_call(redis, REDIS_WORDS("INFO", "memory"), &info, &(struct error){ 0 });
    AUTO_FREE char *text = redis_info_field(&info, "maxmemory");
    int64_t most = 0;
    if (!text || !text_to_integer(text, &most) || most <= 0)
        return budget;
    return (size_t)most / SHARE_OF_MAXMEMORY < budget ? (size_t)most / SHARE_OF_MAXMEMORY : budget;
}

static int reserve(const struct cache *cache, const struct cache_claim *claim, size_t size,
                   size_t budget, struct error *err)
{
    if (size > budget)
        return error_set(err, ERR_SYSTEM,
                         "its %zu bytes are more than the cache's %zu; raise --cache-mb, or the "
                         "server's maxmemory",
                         size, budget);
    AUTO_FREE char *bytes = string_format("%zu", size);
    AUTO_FREE char *room = string_format("%zu", budget);
    AUTO_FREE char *places = string_format("%d", CACHE_ENTRIES_MAX);
    const struct action action = { "reserve",
                                   claim,
                                   { slice_of(bytes), slice_of(room), slice_of(places) } };
    return call_as_owner(cache, &action, err);
}

int cache_store(const struct cache *cache, const struct cache_claim *claim,
                struct slice description, struct slice content, size_t budget, bool is_shared,
                struct error *err)
{
    if (is_shared)
        budget = leave_room_for_receipts(cache->redis, budget);
    if (reserve(cache, claim, content.size, budget, err) < 0)
        return -1;
    for (size_t i = 0; blob_chunk(content, i).size > 0; i++) {
        AUTO_FREE char *field = string_format("%zu", i);
        const struct action action = { "chunk",
                                       claim,
                                       { slice_of(field), blob_chunk(content, i) } };
        if (call_as_owner(cache, &action, err) < 0)
            return -1;
    }
    return call_as_owner(cache, &(struct action){ "commit", claim, { description } }, err);
}

int cache_fetch(const struct cache *cache, const char *key, const struct digest *digest,
                size_t limit, struct buffer *ret_content, struct error *err)
{
    AUTO_FREE char *entry = entry_key(cache, key);
    return blob_fetch(cache->redis, entry, digest, limit, ret_content, err);
}

int cache_touch(const struct cache *cache, const char *key, struct token *ret_mark,
                struct error *err)
{
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    const struct cache_claim claim = { .key = key };
    if (call(cache, &(struct action){ .name = "touch", &claim }, &reply, err) < 0)
        return -1;
    snprintf(ret_mark->text, sizeof ret_mark->text, "%s", redis_reply_text(&reply, 0));
    return 0;
}

int cache_list(const struct cache *cache, struct json **ret_entries, struct error *err)
{
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    const struct cache_claim nobody = { .key = "" };
    if (call(cache, &(struct action){ .name = "list", &nobody }, &reply, err) < 0)
        return -1;

    AUTO_FREE char *prefix = entry_key(cache, "");
    *ret_entries = json_new_array();
    for (size_t at = 0; at + FIELDS_PER_ROW <= reply.count; at += FIELDS_PER_ROW) {
        struct json *description = NULL;
        json_parse(buffer_slice(&reply.items[at + 3]), &description, &(struct error){ 0 });
        struct json *row = json_append(*ret_entries, json_new_object());
        json_put_string(row, "key", text_after(redis_reply_text(&reply, at), prefix));
        json_put_string(row, "state", redis_reply_text(&reply, at + 1));
        json_put_integer(row, "bytes", redis_reply_integer(&reply, at + 2));
        json_put_string(row, "used_at", clock_format(redis_reply_integer(&reply, at + 4)).text);
        json_put_string(row, "expires_at", clock_format(redis_reply_integer(&reply, at + 5)).text);
        json_add(row, "description", description);
    }
    return 0;
}

int cache_clear(const struct cache *cache, int64_t *ret_removed, struct error *err)
{
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    const struct cache_claim mark = { "", token_new() };
    if (call(cache, &(struct action){ .name = "clear", &mark }, &reply, err) < 0)
        return -1;
    *ret_removed = redis_reply_integer(&reply, 0);
    return 0;
}
