/* A listing's files on this worker's disk: a folder of the store that holds them as "files", and
 * the listing beside them. It is changed in place, so its user has it alone. Everything here
 * blocks.
 */
#pragma once

#include "worker/files/contents.h"

#define REPLICA_FILES "files"

/* Gives the listing that it has, and that listing's digest: "" for none, or an empty one. */
void replica_read(const struct store *store, const struct digest *key, struct listing *listing,
                  struct digest *ret_digest);

/* Turns it from `before`, as replica_read() gave that, into `after`, and touches only what differs.
 * After a failure it has no listing. It empties the supply. */
int replica_update(const struct store *store, const struct digest *key,
                   const struct listing *before, const struct listing *after,
                   struct contents *contents, struct error *err);

/* About what it takes on disk. */
size_t replica_bytes(const struct listing *listing);
