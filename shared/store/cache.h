/* The fleet's cache of builds. An entry is a blob with a description, or else the lease of the one
 * worker that is making it. Each signer has an entry of its own for a build, so workers that do not
 * trust each other's keys neither replace nor wait for each other's builds. Nothing here checks a
 * signature. Everything here blocks. */
#pragma once

#include "shared/base/strings.h"
#include "shared/store/blob.h"

#define CACHE_ENTRIES_MAX 4096

struct cache {
    struct redis *redis;
    const char *fleet;
    int64_t lease_ms;
    int64_t lifetime_ms; /* From an entry's last use. */
    /* For a worker: the ids of the keys whose builds it takes. The first is its own. */
    const struct strings *signers;
};

enum cache_state {
    CACHE_READY,
    CACHE_BUSY,  /* Somebody is building it. */
    CACHE_YOURS, /* The caller has the lease. */
};

/* One worker's claim on one entry. */
struct cache_claim {
    const char *key;
    struct token owner;
};

/* An entry that is ready. Zeroed, it is empty. */
struct cache_offer {
    const char *signer; /* One of the cache's `signers`. */
    struct buffer description;
};

void cache_offer_done(struct cache_offer *offer);

/* Takes the lease on the worker's own entry, unless the entry of any of its signers is ready or
 * being built. Fills in `ret_offer` for CACHE_READY. */
int cache_acquire(const struct cache *cache, const struct cache_claim *claim,
                  enum cache_state *ret_state, struct cache_offer *ret_offer, struct error *err);
/* Drops the entry that was offered. Gives 1 if it has, and 0 if the entry is gone or replaced. */
int cache_discard(const struct cache *cache, const char *key, const struct cache_offer *offer,
                  struct error *err);
/* Both do nothing once another worker has the lease. */
int cache_renew(const struct cache *cache, const struct cache_claim *claim, struct error *err);
int cache_release(const struct cache *cache, const struct cache_claim *claim, struct error *err);

/* Turns the lease into an entry. The entries that were used longest ago make room within
 * `budget` bytes, or within a quarter of the server's maxmemory if it `is_shared` with receipts. */
int cache_store(const struct cache *cache, const struct cache_claim *claim,
                struct slice description, struct slice content, size_t budget, bool is_shared,
                struct error *err);
int cache_fetch(const struct cache *cache, const char *key, const char *signer,
                const struct digest *digest, size_t limit, struct buffer *ret_content,
                struct error *err);

/* Counts as a use of that entry. Gives a mark that changes whenever the cache is cleared. */
int cache_touch(const struct cache *cache, const char *key, const char *signer,
                struct token *ret_mark, struct error *err);

/* Gives {"key", "signer", "state", "bytes", "used_at", "expires_at", "description"} for each entry.
 */
int cache_list(const struct cache *cache, struct json **ret_entries, struct error *err);
int cache_clear(const struct cache *cache, int64_t *ret_removed, struct error *err);
