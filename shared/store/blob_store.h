/* The blob store holds users' files: those of requests, results, artifacts and workspaces. A blob
 * belongs to a tenant and is named by its SHA-256. It stays until its lifetime is over and no
 * workspace lists it; see reclaim.h. Everything here blocks, and holds only a few chunks in memory.
 */
#pragma once

#include "shared/base/map.h"
#include "shared/crypto/digest.h"
#include "shared/files/listing.h"
#include "shared/redis/connection.h"
#include "shared/store/keys.h"

struct blob_store {
    struct redis *redis;
    const char *fleet;
    struct token scope;
    char *script;
    /* The store's size in bytes and a blob's lifetime, as the last worker to start set them. */
    int64_t budget, keep_ms;
    /* Optional. Called for the bytes that were moved, and for those that Redis already had. */
    void (*on_progress)(void *context, int64_t bytes);
    void *context;
};

/* A blob, and for blob_store_put() where its content lies: in `bytes`; or else in the file `path`
 * of the folder `fd`; or else in `fd` from `offset` on. */
struct blob_store_item {
    struct digest digest;
    int64_t size;
    const char *bytes;
    const char *path;
    int fd;
    int64_t offset;
};

/* Borrows `fleet`. Whatever it returns, blob_store_done() follows. */
int blob_store_open(const struct redis_address *address, const char *fleet, const char *tenant,
                    struct blob_store *blob_store, struct error *err);
void blob_store_done(struct blob_store *blob_store);
int blob_store_set_terms(struct blob_store *blob_store, int64_t budget, int64_t keep_ms,
                         struct error *err);

/* Sends the blobs that Redis lacks, and keeps all of them for at least `keep_ms`. Fails with
 * ERR_BLOB_STORE_FULL; reclaim_and_put() makes room first. */
int blob_store_put(struct blob_store *blob_store, const struct blob_store_item *items, size_t count,
                   int64_t keep_ms, struct error *err);

/* The functions below fail with ERR_FILES_UNAVAILABLE for a blob that is missing or damaged. */
/* Fills in the size, and keeps the blob for at least `keep_ms`. */
int blob_store_find(struct blob_store *blob_store, struct blob_store_item *item, int64_t keep_ms,
                    struct error *err);
/* Keeps the blob of each file in the listing for at least `keep_ms`. Empty files need none. */
int blob_store_keep_listed(struct blob_store *blob_store, const struct listing *listing,
                           int64_t keep_ms, struct error *err);

/* Is called with each item's chunks in order, at least once for each item. The last chunk comes
 * only once the whole blob has matched its digest. */
typedef int blob_store_receiver(size_t index, struct slice chunk, bool is_last, void *context,
                                struct error *err);
int blob_store_get(struct blob_store *blob_store, const struct blob_store_item *items, size_t count,
                   blob_store_receiver *receive, void *context, struct error *err);
/* Gets one blob into memory. */
int blob_store_load(struct blob_store *blob_store, const struct digest *digest, size_t limit,
                    struct buffer *out, struct error *err);
int blob_store_load_listing(struct blob_store *blob_store, const struct digest *digest,
                            struct listing *listing, struct error *err);
/* The blob of a file in a listing. */
struct blob_store_item blob_store_item_of(const struct entry *file);

/* An artifact is a name for a series of blobs: its versions, from 1. Each is kept for `keep_ms`
 * from its last use. A `version` of 0 finds the newest, and keeps for as long the versions that
 * are added meanwhile. */
int blob_store_add_artifact(struct blob_store *blob_store, const char *name,
                            const struct digest *digest, int64_t keep_ms, int64_t *ret_version,
                            struct error *err);
int blob_store_find_artifact(struct blob_store *blob_store, const char *name, int64_t version,
                             int64_t keep_ms, struct blob_store_item *ret_item, struct error *err);

/* For reclaim.c: blobs of all tenants, each known as "SCOPE:DIGEST". */
int blob_store_now(struct blob_store *blob_store, int64_t *ret_ms, struct error *err);
/* Removes the blobs that had expired at `before_ms`, except the keys of `listed`. */
int blob_store_sweep(struct blob_store *blob_store, int64_t before_ms, const struct map *listed,
                     struct error *err);
