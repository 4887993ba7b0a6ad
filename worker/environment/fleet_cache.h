/* What a worker shares with the fleet through Redis: the files of published units, and builds. It
 * has its own connections, so it never delays a receipt. Any thread may call it, and calls
 * block. */
#pragma once

#include "shared/crypto/key.h"
#include "shared/store/cache.h"

struct fleet_cache;

/* All of it is borrowed. */
struct fleet_cache_options {
    const struct redis_address *receipts; /* It holds the files of published units too. */
    const struct redis_address *cache;
    const char *fleet;
    int64_t lease_ms;
    int64_t lifetime_ms;
    size_t budget;
    const struct key *key;          /* Signs this worker's builds. */
    const struct keyring *builders; /* Others whose builds it accepts. */
};

/* How many cached builds the worker has refused, by what was wrong. */
struct build_refusals {
    int64_t signature; /* No trusted key has signed it for this fleet and this cache key. */
    int64_t content;   /* The bytes differ from what was signed. */
};

/* A build in the cache. */
struct cached_build {
    struct digest digest;
    const char *signer; /* A key's id, which lasts as long as the fleet_cache. */
};

/* Fails unless the cache's Redis answers. */
int fleet_cache_open(const struct fleet_cache_options *options, struct fleet_cache **ret_cache,
                     struct error *err);
void fleet_cache_free(struct fleet_cache *self);
/* Replaces the other builders, and gives whether they differ. For the loop's thread. */
bool fleet_cache_trust(struct fleet_cache *self, const struct keyring *builders);
/* These two do not block. */
int64_t fleet_cache_lease_ms(const struct fleet_cache *self);
struct build_refusals fleet_cache_refusals(struct fleet_cache *self);

/* Fails with ERR_FILES_UNAVAILABLE if asking again would not help. */
int fleet_cache_fetch_files(struct fleet_cache *self, const struct digest *digest,
                            struct buffer *ret_pack, struct error *err);

/* As cache_touch(). A `signer` of NULL stands for this worker. */
int fleet_cache_touch(struct fleet_cache *self, const char *key, const char *signer,
                      struct token *ret_mark, struct error *err);
/* As cache_acquire(), and fetches what is ready. An entry that does not verify is dropped, logged
 * and counted. */
int fleet_cache_acquire(struct fleet_cache *self, const struct cache_claim *claim,
                        enum cache_state *ret_state, struct cached_build *ret_build,
                        struct buffer *ret_pack, struct error *err);
/* Signs a build's `description`, and stores it with the build. */
int fleet_cache_store(struct fleet_cache *self, const struct cache_claim *claim,
                      struct json *description, const struct digest *digest, struct slice pack,
                      struct error *err);
/* If one of these two fails, the lease simply expires. */
void fleet_cache_renew(struct fleet_cache *self, const struct cache_claim *claim);
void fleet_cache_release(struct fleet_cache *self, const struct cache_claim *claim);
