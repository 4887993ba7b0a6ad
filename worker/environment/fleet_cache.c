#include "worker/environment/fleet_cache.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/files/tree.h"
#include "worker/environment/attestation.h"

/* Whose builds are accepted: the worker's own key first, then the other builders'. It never
 * changes, and lasts as long as the fleet_cache, so that a thread may go on with it after a reload.
 */
struct signers {
    struct keyring keys;
    struct strings ids;
};

struct fleet_cache {
    struct fleet_cache_options options;
    pthread_mutex_t lock;
    struct redis *idle; /* A connection to reuse, as the cache is asked often. */
    struct build_refusals refusals;
    const struct signers *_Atomic signers;
    struct map known_signers; /* Each set that has been `signers`, by its ids. */
};

/* A connection to the cache for the length of a scope. */
struct connection {
    struct fleet_cache *owner;
    const struct signers *signers;
    struct cache cache;
};

static int connection_take(struct fleet_cache *self, struct connection *connection,
                           struct error *err)
{
    const struct fleet_cache_options *options = &self->options;
    pthread_mutex_lock(&self->lock);
    struct redis *redis = TAKE(self->idle);
    pthread_mutex_unlock(&self->lock);
    if (redis && !redis_is_idle(redis))
        redis_free(TAKE(redis));
    if (!redis && redis_connect(options->cache, &redis, err) < 0)
        return -1;
    const struct signers *signers = self->signers;
    *connection = (struct connection){ self,
                                       signers,
                                       { redis, options->fleet, options->lease_ms,
                                         options->lifetime_ms, &signers->ids } };
    return 0;
}

static void connection_done(struct connection *connection)
{
    if (!connection->owner)
        return;
    pthread_mutex_lock(&connection->owner->lock);
    struct redis *older = connection->owner->idle;
    connection->owner->idle = connection->cache.redis;
    pthread_mutex_unlock(&connection->owner->lock);
    redis_free(older);
}

#define AUTO_CONNECTION DONE(connection_done) struct connection

static void add_signer(struct signers *signers, const struct key *key)
{
    if (keyring_find(&signers->keys, key_id(key)))
        return;
    keyring_add(&signers->keys, key);
    strings_add(&signers->ids, key_id(key));
}

static void signers_free(void *value)
{
    struct signers *signers = value;
    keyring_done(&signers->keys);
    strings_done(&signers->ids);
    free(signers);
}

bool fleet_cache_trust(struct fleet_cache *self, const struct keyring *builders)
{
    struct signers *signers = NEW(struct signers);
    add_signer(signers, self->options.key);
    for (size_t i = 0; i < builders->count; i++)
        add_signer(signers, builders->keys[i]);
    AUTO_FREE char *name = strings_join(&signers->ids, " ");
    if (map_get(&self->known_signers, slice_of(name)))
        signers_free(signers);
    else
        map_put(&self->known_signers, slice_of(name), signers);
    const struct signers *current = map_get(&self->known_signers, slice_of(name));
    return atomic_exchange(&self->signers, current) != current;
}

int fleet_cache_open(const struct fleet_cache_options *options, struct fleet_cache **ret_cache,
                     struct error *err)
{
    struct redis *redis = NULL;
    if (redis_connect(options->cache, &redis, err) < 0)
        return -1;
    struct fleet_cache *self = *ret_cache = NEW(struct fleet_cache);
    *self = (struct fleet_cache){ *options, PTHREAD_MUTEX_INITIALIZER, .idle = redis };
    fleet_cache_trust(self, options->builders);
    return 0;
}

void fleet_cache_free(struct fleet_cache *self)
{
    if (!self)
        return;
    redis_free(self->idle);
    map_clear(&self->known_signers, signers_free);
    free(self);
}

int64_t fleet_cache_lease_ms(const struct fleet_cache *self)
{
    return self->options.lease_ms;
}

struct build_refusals fleet_cache_refusals(struct fleet_cache *self)
{
    pthread_mutex_lock(&self->lock);
    struct build_refusals refusals = self->refusals;
    pthread_mutex_unlock(&self->lock);
    return refusals;
}

int fleet_cache_fetch_files(struct fleet_cache *self, const struct digest *digest,
                            struct buffer *ret_pack, struct error *err)
{
    AUTO(redis_free) struct redis *redis = NULL;
    AUTO_FREE char *key = blob_key(self->options.fleet, digest);
    if (redis_connect(self->options.receipts, &redis, err) < 0)
        return -1;
    return blob_fetch(redis, key, digest, PACK_BYTES_MAX, ret_pack, err);
}

int fleet_cache_touch(struct fleet_cache *self, const char *key, const char *signer,
                      struct token *ret_mark, struct error *err)
{
    AUTO_CONNECTION connection = { 0 };
    if (connection_take(self, &connection, err) < 0)
        return -1;
    return cache_touch(&connection.cache, key, signer, ret_mark, err);
}

/* Gives 1 with the build, or 0 if the entry was bad and has been removed. */
static int take_offer(struct connection *connection, const char *key,
                      const struct cache_offer *offer, struct digest *ret_digest,
                      struct buffer *ret_pack, struct error *err)
{
    struct fleet_cache *self = connection->owner;
    struct error cause;
    bool is_signed = attestation_check(buffer_slice(&offer->description), self->options.fleet, key,
                                       &connection->signers->keys, ret_digest, &cause) == 0;
    if (is_signed && cache_fetch(&connection->cache, key, offer->signer, ret_digest, PACK_BYTES_MAX,
                                 ret_pack, &cause) == 0)
        return 1;
    if (is_signed && cause.code != ERR_FILES_UNAVAILABLE) {
        *err = cause;
        return -1;
    }

    int was_there = cache_discard(&connection->cache, key, offer, err);
    if (is_signed && was_there == 0)
        return 0; /* It was evicted or cleared during the fetch. */
    log_warning("the cached build %s is refused: %s. Check who can write to the cache's Redis", key,
                cause.message);
    pthread_mutex_lock(&self->lock);
    ++*(is_signed ? &self->refusals.content : &self->refusals.signature);
    pthread_mutex_unlock(&self->lock);
    return was_there < 0 ? -1 : 0;
}

int fleet_cache_acquire(struct fleet_cache *self, const struct cache_claim *claim,
                        enum cache_state *ret_state, struct cached_build *ret_build,
                        struct buffer *ret_pack, struct error *err)
{
    AUTO_CONNECTION connection = { 0 };
    if (connection_take(self, &connection, err) < 0)
        return -1;
    /* Each signer's entry may be bad once. More refusals mean that somebody keeps writing them. */
    for (size_t refused = 0; refused <= connection.signers->ids.count; refused++) {
        DONE(cache_offer_done) struct cache_offer offer = { 0 };
        if (cache_acquire(&connection.cache, claim, ret_state, &offer, err) < 0)
            return -1;
        if (*ret_state != CACHE_READY)
            return 0;
        ret_build->signer = offer.signer;
        int is_taken =
            take_offer(&connection, claim->key, &offer, &ret_build->digest, ret_pack, err);
        if (is_taken != 0)
            return is_taken < 0 ? -1 : 0;
    }
    return error_set(err, ERR_FILES_UNAVAILABLE, "the cached build %s is bad each time",
                     claim->key);
}

/* One server may have many addresses, so compare run ids. In doubt, assume that it is shared. */
static bool shares_receipts_server(const struct fleet_cache_options *options, struct redis *cache)
{
    AUTO(redis_free) struct redis *receipts = NULL;
    if (text_equal(options->cache->label, options->receipts->label) ||
        redis_connect(options->receipts, &receipts, &(struct error){ 0 }) < 0)
        return true;
    AUTO_FREE char *one = redis_ask_info(receipts, "server", "run_id");
    AUTO_FREE char *other = redis_ask_info(cache, "server", "run_id");
    return !one || !other || text_equal(one, other);
}

int fleet_cache_store(struct fleet_cache *self, const struct cache_claim *claim,
                      struct json *description, const struct digest *digest, struct slice pack,
                      struct error *err)
{
    const struct fleet_cache_options *options = &self->options;
    AUTO_BUFFER struct buffer bytes =
        attestation_write(description, options->fleet, claim->key, digest, options->key);
    AUTO_CONNECTION connection = { 0 };
    if (connection_take(self, &connection, err) < 0)
        return -1;
    return cache_store(&connection.cache, claim, buffer_slice(&bytes), pack, options->budget,
                       shares_receipts_server(options, connection.cache.redis), err);
}

static void change_lease(struct fleet_cache *self, const struct cache_claim *claim,
                         int (*action)(const struct cache *, const struct cache_claim *,
                                       struct error *))
{
    AUTO_CONNECTION connection = { 0 };
    struct error err;
    if (connection_take(self, &connection, &err) < 0 || action(&connection.cache, claim, &err) < 0)
        log_debug("the lease on the build %s: %s", claim->key, err.message);
}

void fleet_cache_renew(struct fleet_cache *self, const struct cache_claim *claim)
{
    change_lease(self, claim, cache_renew);
}

void fleet_cache_release(struct fleet_cache *self, const struct cache_claim *claim)
{
    change_lease(self, claim, cache_release);
}
