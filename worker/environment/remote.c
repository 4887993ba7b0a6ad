#include "worker/environment/remote.h"

#include <pthread.h>
#include <stdlib.h>

#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/crypto/signed.h"
#include "shared/unit/tree.h"

#define BUILD_SCHEMA "runfleet.build/1"

struct remote {
    struct remote_options options;
    pthread_mutex_t lock;
    struct redis *spare; /* To the cache, which is asked often. */
};

/* A connection to the cache for the length of a scope. */
struct visit {
    struct remote *remote;
    struct cache cache;
};

static int visit_begin(struct remote *remote, struct visit *visit, struct error *err)
{
    const struct remote_options *options = &remote->options;
    pthread_mutex_lock(&remote->lock);
    struct redis *redis = TAKE(remote->spare);
    pthread_mutex_unlock(&remote->lock);
    if (redis && !redis_is_idle(redis))
        redis_free(TAKE(redis));
    if (!redis && redis_connect(options->cache, &redis, err) < 0)
        return -1;
    *visit = (struct visit){ remote,
                             { redis, options->fleet, options->lease_ms, options->lifetime_ms } };
    return 0;
}

static void visit_done(struct visit *visit)
{
    if (!visit->remote)
        return;
    pthread_mutex_lock(&visit->remote->lock);
    struct redis *older = visit->remote->spare;
    visit->remote->spare = visit->cache.redis;
    pthread_mutex_unlock(&visit->remote->lock);
    redis_free(older);
}

#define AUTO_VISIT DONE(visit_done) struct visit

int remote_open(const struct remote_options *options, struct remote **ret_remote, struct error *err)
{
    struct redis *redis = NULL;
    if (redis_connect(options->cache, &redis, err) < 0)
        return -1;
    *ret_remote = NEW(struct remote);
    **ret_remote = (struct remote){ *options, PTHREAD_MUTEX_INITIALIZER, redis };
    return 0;
}

void remote_free(struct remote *remote)
{
    if (remote)
        redis_free(remote->spare);
    free(remote);
}

int64_t remote_lease_ms(const struct remote *remote)
{
    return remote->options.lease_ms;
}

int remote_fetch_files(struct remote *remote, const struct digest *digest, struct buffer *ret_pack,
                       struct error *err)
{
    AUTO(redis_free) struct redis *redis = NULL;
    AUTO_FREE char *key = blob_key(remote->options.fleet, digest);
    if (redis_connect(remote->options.receipts, &redis, err) < 0)
        return -1;
    return blob_fetch(redis, key, digest, PACK_BYTES_MAX, ret_pack, err);
}

int remote_touch(struct remote *remote, const char *key, struct token *ret_mark, struct error *err)
{
    AUTO_VISIT visit = { 0 };
    return visit_begin(remote, &visit, err) < 0 ? -1
                                                : cache_touch(&visit.cache, key, ret_mark, err);
}

static int read_description(const struct remote *remote, const char *key, struct slice bytes,
                            struct digest *ret_digest, struct error *err)
{
    AUTO_JSON struct json *description = NULL;
    const struct keyring *builders = remote->options.builders;
    if (json_parse(bytes, &description, err) < 0 ||
        !text_equal(json_get_string(description, "schema"), BUILD_SCHEMA) ||
        !text_equal(json_get_string(description, "key"), key) ||
        !digest_parse(json_get_string(description, "digest"), ret_digest))
        return error_set(err, ERR_FILES_UNAVAILABLE, "its description is damaged");
    if (builders->count > 0 && signed_check(bytes, description, builders) != SIGNED_VALID)
        return error_set(err, ERR_FILES_UNAVAILABLE, "no key of --trust-builds has signed it");
    return 0;
}

int remote_acquire(struct remote *remote, const struct cache_claim *claim,
                   enum cache_state *ret_state, struct digest *ret_digest, struct buffer *ret_pack,
                   struct error *err)
{
    AUTO_VISIT visit = { 0 };
    AUTO_BUFFER struct buffer description = { 0 };
    if (visit_begin(remote, &visit, err) < 0 ||
        cache_acquire(&visit.cache, claim, slice_of(""), ret_state, &description, err) < 0)
        return -1;
    if (*ret_state != CACHE_READY ||
        (read_description(remote, claim->key, buffer_slice(&description), ret_digest, err) == 0 &&
         cache_fetch(&visit.cache, claim->key, ret_digest, PACK_BYTES_MAX, ret_pack, err) == 0))
        return 0;
    if (err->code != ERR_FILES_UNAVAILABLE)
        return -1;

    log_warning("the cached build %s is not used: %s", claim->key, err->message);
    AUTO_BUFFER struct buffer newer = { 0 };
    if (cache_acquire(&visit.cache, claim, buffer_slice(&description), ret_state, &newer, err) < 0)
        return -1;
    if (*ret_state == CACHE_READY)
        *ret_state = CACHE_BUSY; /* Another worker has replaced it, so the caller asks again. */
    return 0;
}

/* NULL if the server will not tell. */
static char *server_id(struct redis *redis)
{
    DONE(redis_reply_done) struct redis_reply info = { 0 };
    redis_call(redis, REDIS_WORDS("INFO", "server"), &info, &(struct error){ 0 });
    return redis_info_field(&info, "run_id");
}

/* One server may have many addresses, so both are asked who they are. In doubt, they are one. */
static bool shares_receipts_server(const struct remote_options *options, struct redis *cache)
{
    AUTO(redis_free) struct redis *receipts = NULL;
    if (text_equal(options->cache->label, options->receipts->label) ||
        redis_connect(options->receipts, &receipts, &(struct error){ 0 }) < 0)
        return true;
    AUTO_FREE char *one = server_id(receipts);
    AUTO_FREE char *other = server_id(cache);
    return !one || !other || text_equal(one, other);
}

int remote_store(struct remote *remote, const struct cache_claim *claim, struct json *description,
                 const struct digest *digest, struct slice pack, struct error *err)
{
    const struct remote_options *options = &remote->options;
    json_put_string(description, "schema", BUILD_SCHEMA);
    json_put_string(description, "key", claim->key);
    json_put_string(description, "digest", digest->text);
    AUTO_BUFFER struct buffer bytes = signed_write(description, options->key);
    AUTO_VISIT visit = { 0 };
    if (visit_begin(remote, &visit, err) < 0)
        return -1;
    return cache_store(&visit.cache, claim, buffer_slice(&bytes), pack, options->budget,
                       shares_receipts_server(options, visit.cache.redis), err);
}

static void tell(struct remote *remote, const struct cache_claim *claim,
                 int (*action)(const struct cache *, const struct cache_claim *, struct error *))
{
    AUTO_VISIT visit = { 0 };
    struct error err;
    if (visit_begin(remote, &visit, &err) < 0 || action(&visit.cache, claim, &err) < 0)
        log_debug("the lease on the build %s: %s", claim->key, err.message);
}

void remote_renew(struct remote *remote, const struct cache_claim *claim)
{
    tell(remote, claim, cache_renew);
}

void remote_release(struct remote *remote, const struct cache_claim *claim)
{
    tell(remote, claim, cache_release);
}
