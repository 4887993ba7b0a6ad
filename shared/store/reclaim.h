/* Frees the blobs that nothing needs: those whose time is over, and that no workspace lists. It
 * blocks, and is safe beside anything else, also when blobs and workspaces lie in different
 * servers.
 *
 * A sweep spares every blob that was offered after it began. And a run announces its new listing
 * before it offers that listing's blobs. So a blob that a head will name is either seen in the
 * head, or too new for this sweep. */
#pragma once

#include "shared/store/blob_store.h"
#include "shared/store/workspace.h"

int reclaim(struct blob_store *blob_store, const struct workspaces *workspaces, struct error *err);

/* As blob_store_put(), but if the store is full it reclaims and tries again. `heads` is the
 * receipts' Redis. */
int reclaim_and_put(struct blob_store *blob_store, const struct redis_address *heads,
                    const struct blob_store_item *items, size_t count, int64_t keep_ms,
                    struct error *err);
