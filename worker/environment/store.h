/* The trees that runs start from, on local disk, each in a folder that its digest names. They last
 * as long as the worker does: the launcher removes them. */
#pragma once

#include "shared/base/buffer.h"
#include "shared/base/error.h"
#include "shared/crypto/digest.h"

/* Zeroed, it is not open. */
struct store {
    char *path;
    int fd;
};

/* Makes this process's own folder in `state_dir`, which may be NULL for the default. */
int store_open(const char *state_dir, struct store *store, struct error *err);
void store_done(struct store *store);

/* Unpacks a tree unless it is there. It appears whole or not at all. Blocks; any thread may call.
 */
int store_add(const struct store *store, const struct digest *digest, struct slice pack,
              struct error *err);
