#include "shared/store/cache.h"

#include <stdio.h>
#include <string.h>

#include "shared/base/clock.h"
#include "shared/base/embed.h"
#include "shared/base/text.h"
#include "shared/crypto/key.h"

#define SHARE_OF_MAXMEMORY 4
#define FIELDS_PER_ROW 6

EMBED_TEXT(cache_script, "shared/store/cache.lua");

struct action {
    const char *name;
    const struct cache_claim *claim; /* Its key is NULL for an action on the whole cache. */
    struct slice arguments[3];
    const char *signer; /* Whose entry it is about. NULL stands for the worker's own. */
    bool is_on_all;     /* The script also gets the entries of the worker's other signers. */
};

static void add_keys(const struct cache *cache, const struct action *action, struct strings *keys)
{
    const char *key = action->claim->key;
    strings_add_owned(keys, cache_index_key(cache->fleet));
    strings_add_owned(keys, cache_cleared_key(cache->fleet));
    if (!key)
        return;
    strings_add_owned(keys,
                      cache_entry_key(cache->fleet, key,
                                      action->signer ? action->signer : cache->signers->items[0]));
    for (size_t i = 1; action->is_on_all && i < cache->signers->count; i++)
        strings_add_owned(keys, cache_entry_key(cache->fleet, key, cache->signers->items[i]));
}

static int call(const struct cache *cache, const struct action *action,
                struct redis_reply *ret_reply, struct error *err)
{
    AUTO_STRINGS struct strings words = { 0 };
    add_keys(cache, action, &words);
    struct digits key_count = text_of_integer((int64_t)words.count);
    strings_add(&words, action->name);
    strings_add(&words, action->claim->owner.text);
    strings_add(&words, text_of_integer(cache->lease_ms).text);
    strings_add(&words, text_of_integer(cache->lifetime_ms).text);
    strings_add_owned(&words, cache_entry_prefix(cache->fleet));

    const struct slice head[] = { slice_of("EVAL"), slice_of(cache_script),
                                  slice_of(key_count.text) };
    AUTO_FREE struct slice *command = memory_zeroed(
        ARRAY_LENGTH(head) + words.count + ARRAY_LENGTH(action->arguments), sizeof *command);
    size_t count = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(head); i++)
        command[count++] = head[i];
    for (size_t i = 0; i < words.count; i++)
        command[count++] = slice_of(words.items[i]);
    for (size_t i = 0; i < ARRAY_LENGTH(action->arguments); i++)
        command[count++] = action->arguments[i];
    return redis_call(cache->redis, command, count, ret_reply, err);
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

void cache_offer_done(struct cache_offer *offer)
{
    buffer_done(&offer->description);
}

int cache_acquire(const struct cache *cache, const struct cache_claim *claim,
                  enum cache_state *ret_state, struct cache_offer *ret_offer, struct error *err)
{
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    if (call(cache, &(struct action){ "acquire", claim, .is_on_all = true }, &reply, err) < 0)
        return -1;
    *ret_state = text_equal(redis_reply_text(&reply, 0), "yours") ? CACHE_YOURS : CACHE_BUSY;
    size_t signer = (size_t)redis_reply_integer(&reply, 1);
    if (reply.count == 3 && signer < cache->signers->count) {
        *ret_state = CACHE_READY;
        *ret_offer =
            (struct cache_offer){ cache->signers->items[signer], buffer_take(&reply.items[2]) };
    }
    return 0;
}

int cache_discard(const struct cache *cache, const char *key, const struct cache_offer *offer,
                  struct error *err)
{
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    const struct cache_claim claim = { .key = key };
    const struct action action = {
        "discard",
        &claim,
        { buffer_slice(&offer->description) },
        .signer = offer->signer,
    };
    return call(cache, &action, &reply, err) < 0 ? -1 : redis_reply_integer(&reply, 0) > 0;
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
    AUTO_FREE char *text = redis_ask_info(redis, "memory", "maxmemory");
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
    const struct action action = {
        "reserve", claim, .arguments = { slice_of(bytes), slice_of(room), slice_of(places) }
    };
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
        const struct action action = { "chunk", claim,
                                       .arguments = { slice_of(field), blob_chunk(content, i) } };
        if (call_as_owner(cache, &action, err) < 0)
            return -1;
    }
    return call_as_owner(cache, &(struct action){ "commit", claim, .arguments = { description } },
                         err);
}

int cache_fetch(const struct cache *cache, const char *key, const char *signer,
                const struct digest *digest, size_t limit, struct buffer *ret_content,
                struct error *err)
{
    AUTO_FREE char *entry = cache_entry_key(cache->fleet, key, signer);
    return blob_fetch(cache->redis, entry, digest, limit, ret_content, err);
}

int cache_touch(const struct cache *cache, const char *key, const char *signer,
                struct token *ret_mark, struct error *err)
{
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    const struct cache_claim claim = { .key = key };
    if (call(cache, &(struct action){ "touch", &claim, .signer = signer }, &reply, err) < 0)
        return -1;
    snprintf(ret_mark->text, sizeof ret_mark->text, "%s", redis_reply_text(&reply, 0));
    return 0;
}

/* An entry's name is KEY:SIGNER. One that does not end in the id of a key has no signer. */
static void put_name(struct json *row, const char *name)
{
    const char *colon = name ? strrchr(name, ':') : NULL;
    bool has_signer = colon && text_is_hex(colon + 1, KEY_ID_DIGITS);
    AUTO_FREE char *key = has_signer ? memory_copy(name, (size_t)(colon - name)) : NULL;
    json_put_string(row, "key", has_signer ? key : name);
    json_put_string(row, "signer", has_signer ? colon + 1 : NULL);
}

int cache_list(const struct cache *cache, struct json **ret_entries, struct error *err)
{
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    const struct cache_claim nobody = { 0 };
    if (call(cache, &(struct action){ .name = "list", &nobody }, &reply, err) < 0)
        return -1;

    AUTO_FREE char *prefix = cache_entry_prefix(cache->fleet);
    *ret_entries = json_new_array();
    for (size_t at = 0; at + FIELDS_PER_ROW <= reply.count; at += FIELDS_PER_ROW) {
        struct json *description = NULL;
        json_parse(buffer_slice(&reply.items[at + 3]), &description, &(struct error){ 0 });
        struct json *row = json_append(*ret_entries, json_new_object());
        put_name(row, text_after(redis_reply_text(&reply, at), prefix));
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
    const struct cache_claim mark = { NULL, token_new() };
    if (call(cache, &(struct action){ .name = "clear", &mark }, &reply, err) < 0)
        return -1;
    *ret_removed = redis_reply_integer(&reply, 0);
    return 0;
}
