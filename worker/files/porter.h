/* What all runs that move files share: the blob store, the threads that talk to it, and the disk.
 */
#pragma once

#include "shared/redis/address.h"
#include "worker/environment/shelf.h"
#include "worker/files/lease.h"

/* Its owner fills in the first group of fields, which it keeps alive, and calls porter_start(). It
 * must not move. */
struct porter {
    struct loop *loop;
    struct shelf *shelf;

    struct pool *pool;
    struct leases leases;
    const struct redis_address *blobs, *heads; /* NULL without Redis. */
    const char *fleet;
    int64_t budget, keep_ms;
    struct task sweep, swept;
    struct chore sweeping;
};

/* All of it is borrowed. */
struct porter_options {
    const struct redis_address *blobs, *heads;
    const char *fleet;
    int64_t budget, keep_ms, lease_ms;
};

int porter_start(struct porter *porter, struct error *err);
/* Blocks until Redis answers. Without it, workspaces last as long as the porter. */
int porter_connect(struct porter *porter, const struct porter_options *options, struct error *err);
/* Waits for the transfers that are under way. */
void porter_stop(struct porter *porter);
/* No run is left, and the shelf still stands. */
void porter_done(struct porter *porter);
