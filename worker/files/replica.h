/* A replica is a listing's files on this worker's disk: a folder in the store that holds them under
 * "files", with the listing beside them. Updates change it in place, so only one run may use it at
 * a time. Everything here blocks. */
#pragma once

#include "worker/files/contents.h"

#define REPLICA_FILES "files"

/* Gives the replica's listing and its digest, which is "" if the listing is missing or empty. */
void replica_read(const struct store *store, const struct digest *key, struct listing *listing,
                  struct digest *ret_digest);

/* Changes the replica from `before`, which replica_read() gave, to `after`, touching only what
 * differs. After a failure the replica has no listing. Empties `contents`. */
int replica_update(const struct store *store, const struct digest *key,
                   const struct listing *before, const struct listing *after,
                   struct contents *contents, struct error *err);

/* Makes a new replica with the files of the one at `from`, whose listing that is. */
int replica_copy(const struct store *store, const struct digest *from, const struct digest *to,
                 const struct listing *listing, struct contents *contents, struct error *err);

/* Roughly what a replica of the listing takes on disk. */
size_t replica_bytes(const struct listing *listing);
