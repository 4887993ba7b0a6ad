/* The fleet's cache of builds. An entry is a blob with a description, or else the lease of the one
 * worker that is making it. Everything here blocks. */
#pragma once

#include "shared/redis/blob.h"

#define CACHE_ENTRIES_MAX 4096

struct cache {
    struct redis *redis;
    const char *fleet;
    int64_t lease_ms;
    int64_t lifetime_ms; /* From an entry's last use. */
};

enum cache_state {
    CACHE_READY,
    CACHE_BUSY,  /* Somebody is building it. */
    CACHE_YOURS, /* The caller has the lease. */
};

/* One worker's dealings with one entry. */
struct cache_claim {
    const char *key;
    struct token owner;
};

/* Takes the lease unless the entry is ready or being built. An entry whose description is
 * `distrusted`, which may be empty, counts as missing. */
int cache_acquire(const struct cache *cache, const struct cache_claim *claim,
                  struct slice distrusted, enum cache_state *ret_state,
                  struct buffer *ret_description, struct error *err);
/* Neither does anything once the lease is another's. */
int cache_renew(const struct cache *cache, const struct cache_claim *claim, struct error *err);
int cache_release(const struct cache *cache, const struct cache_claim *claim, struct error *err);

/* Turns the lease into an entry. The entries that were used longest ago make room within
 * `budget` bytes, or within a quarter of the server's maxmemory if it `is_shared` with receipts. */
int cache_store(const struct cache *cache, const struct cache_claim *claim,
                struct slice description, struct slice content, size_t budget, bool is_shared,
                struct error *err);
int cache_fetch(const struct cache *cache, const char *key, const struct digest *digest,
                size_t limit, struct buffer *ret_content, struct error *err);

/* Counts as a use of `key`. Gives a mark that changes whenever the cache is cleared. */
int cache_touch(const struct cache *cache, const char *key, struct token *ret_mark,
                struct error *err);

/* Gives {"key", "state", "bytes", "used_at", "expires_at", "description"} for each entry. */
int cache_list(const struct cache *cache, struct json **ret_entries, struct error *err);
int cache_clear(const struct cache *cache, int64_t *ret_removed, struct error *err);
