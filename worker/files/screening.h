/* Keeps a run's secrets out of its workspace, which later runs read without any grant. */
#pragma once

#include "shared/base/map.h"
#include "shared/files/listing.h"
#include "shared/store/blob_store.h"
#include "worker/plan/secrets.h"

struct screening {
    const struct secrets *secrets;
    const struct listing *before;
    struct map stored; /* The digests in `before`. */
    size_t decompressed_bytes;
};

/* Borrows both. `before` is the workspace as the run found it. */
struct screening screening_new(const struct secrets *secrets, const struct listing *before);
void screening_done(struct screening *screening);

/* Gives 1 if saving the entry would add a secret to the workspace: in its path, a link's target or
 * a file's `content`, also when decompressed (see compressed.h). What the workspace already holds
 * does not count, so a run may move it. Blocks. */
int screening_finds_secret(struct screening *screening, const struct entry *entry,
                           const struct blob_store_item *content, struct error *err);
