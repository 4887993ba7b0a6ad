#include "worker/environment/remote.h"

#include <pthread.h>
#include <stdlib.h>

#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/files/tree.h"
#include "worker/environment/attestation.h"

struct remote {
    struct remote_options options;
    pthread_mutex_t lock;
    struct redis *spare; /* To the cache, which is asked often. */
    struct build_refusals refusals;
    /* These two never change: the worker's own key first, then the other builders'. */
    struct keyring trusted;
    struct strings signers;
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
    *visit = (struct visit){
        remote, { redis, options->fleet, options->lease_ms, options->lifetime_ms, &remote->signers }
    };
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

static void trust(struct remote *remote, const struct key *key)
{
    if (keyring_find(&remote->trusted, key_id(key)))
        return;
    keyring_add(&remote->trusted, key);
    strings_add(&remote->signers, key_id(key));
}

int remote_open(const struct remote_options *options, struct remote **ret_remote, struct error *err)
{
    struct redis *redis = NULL;
    if (redis_connect(options->cache, &redis, err) < 0)
        return -1;
    struct remote *remote = *ret_remote = NEW(struct remote);
    *remote = (struct remote){ *options, PTHREAD_MUTEX_INITIALIZER, .spare = redis };
    trust(remote, options->key);
    for (size_t i = 0; i < options->builders->count; i++)
        trust(remote, options->builders->keys[i]);
    return 0;
}

void remote_free(struct remote *remote)
{
    if (!remote)
        return;
    redis_free(remote->spare);
    keyring_done(&remote->trusted);
    strings_done(&remote->signers);
    free(remote);
}

int64_t remote_lease_ms(const struct remote *remote)
{
    return remote->options.lease_ms;
}

struct build_refusals remote_refusals(struct remote *remote)
{
    pthread_mutex_lock(&remote->lock);
    struct build_refusals refusals = remote->refusals;
    pthread_mutex_unlock(&remote->lock);
    return refusals;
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

int remote_touch(struct remote *remote, const char *key, const char *signer, struct token *ret_mark,
                 struct error *err)
{
    AUTO_VISIT visit = { 0 };
    if (visit_begin(remote, &visit, err) < 0)
        return -1;
    return cache_touch(&visit.cache, key, signer, ret_mark, err);
}

/* Gives 1 with the build, or 0 if the entry is no good, and is then gone. */
static int take_offer(struct visit *visit, const char *key, const struct cache_offer *offer,
                      struct digest *ret_digest, struct buffer *ret_pack, struct error *err)
{
    struct remote *remote = visit->remote;
    struct error cause;
    bool is_signed = attestation_check(buffer_slice(&offer->description), remote->options.fleet,
                                       key, &remote->trusted, ret_digest, &cause) == 0;
    if (is_signed && cache_fetch(&visit->cache, key, offer->signer, ret_digest, PACK_BYTES_MAX,
                                 ret_pack, &cause) == 0)
        return 1;
    if (is_signed && cause.code != ERR_FILES_UNAVAILABLE) {
        *err = cause;
        return -1;
    }

    int was_there = cache_discard(&visit->cache, key, offer, err);
    if (is_signed && was_there == 0)
        return 0; /* It was evicted or cleared during the fetch. */
    log_warning("the cached build %s is refused: %s. Check who can write to the cache's Redis", key,
                cause.message);
    pthread_mutex_lock(&remote->lock);
    ++*(is_signed ? &remote->refusals.content : &remote->refusals.signature);
    pthread_mutex_unlock(&remote->lock);
    return was_there < 0 ? -1 : 0;
}

int remote_acquire(struct remote *remote, const struct cache_claim *claim,
                   enum cache_state *ret_state, struct cached_build *ret_build,
                   struct buffer *ret_pack, struct error *err)
{
    AUTO_VISIT visit = { 0 };
    if (visit_begin(remote, &visit, err) < 0)
        return -1;
    /* Each signer's entry may be bad once. After that, somebody keeps writing them. */
    for (size_t refused = 0; refused <= remote->signers.count; refused++) {
        DONE(cache_offer_done) struct cache_offer offer = { 0 };
        if (cache_acquire(&visit.cache, claim, ret_state, &offer, err) < 0)
            return -1;
        if (*ret_state != CACHE_READY)
            return 0;
        ret_build->signer = offer.signer;
        int is_taken = take_offer(&visit, claim->key, &offer, &ret_build->digest, ret_pack, err);
        if (is_taken != 0)
            return is_taken < 0 ? -1 : 0;
    }
    return error_set(err, ERR_FILES_UNAVAILABLE, "the cached build %s is bad each time",
                     claim->key);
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
    AUTO_BUFFER struct buffer bytes =
        attestation_write(description, options->fleet, claim->key, digest, options->key);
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
