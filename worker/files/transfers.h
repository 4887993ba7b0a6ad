/* What all runs that move files share: the blob store, the threads that use it, and the disk. */
#pragma once

#include "shared/redis/address.h"
#include "worker/environment/tree_cache.h"
#include "worker/files/lease.h"

/* The owner sets the first group of fields before transfers_start(), and the second before
 * transfers_connect(). All are borrowed. The struct must not move. */
struct transfers {
    struct loop *loop;
    const struct store *store;
    struct tree_cache *cache;

    const struct redis_address *blobs; /* The Redis of the blob store. NULL for `once`. */
    const struct redis_address *heads; /* The Redis that has each workspace's newest revision. */
    const char *fleet;
    int64_t keep_ms; /* The lifetime of a blob. */

    struct pool *pool;
    struct leases leases;
    struct task sweep, swept;
    struct chore sweep_chore;
};

int transfers_start(struct transfers *transfers, struct error *err);
/* Blocks until Redis answers. Without this call, workspaces last only as long as the process. */
int transfers_connect(struct transfers *transfers, int64_t budget, int64_t lease_ms,
                      struct error *err);
/* Waits for the transfers that are under way. */
void transfers_stop(struct transfers *transfers);
/* Call it when no run is left, and before the tree cache is freed. */
void transfers_done(struct transfers *transfers);
