/* What all runs that move files share: the blob store, the threads that talk to it, and the disk.
 */
#pragma once

#include "shared/redis/address.h"
#include "worker/environment/tree_cache.h"
#include "worker/files/lease.h"

/* Its owner fills in the first group of fields, which it keeps alive, and calls transfers_start().
 * It must not move. */
struct transfers {
    struct loop *loop;
    struct tree_cache *cache;

    struct pool *pool;
    struct leases leases;
    const struct redis_address *blobs, *heads; /* NULL without Redis. */
    const char *fleet;
    int64_t budget, keep_ms;
    struct task sweep, swept;
    struct chore sweep_chore;
};

/* All of it is borrowed. */
struct transfers_options {
    const struct redis_address *blobs, *heads;
    const char *fleet;
    int64_t budget, keep_ms, lease_ms;
};

int transfers_start(struct transfers *transfers, struct error *err);
/* Blocks until Redis answers. Without it, workspaces last as long as the transfers. */
int transfers_connect(struct transfers *transfers, const struct transfers_options *options,
                      struct error *err);
/* Waits for the transfers that are under way. */
void transfers_stop(struct transfers *transfers);
/* No run is left, and the tree cache still stands. */
void transfers_done(struct transfers *transfers);
