/* The store is this worker's folder on local disk. It has the trees that runs start from, each in a
 * folder named by its digest. They last as long as the worker does: the launcher removes them. */
#pragma once

#include "shared/base/buffer.h"
#include "shared/base/error.h"
#include "shared/crypto/digest.h"

#define STORE_ROOM_LEAST MIB

/* A zeroed struct is not open. */
struct store {
    char *path;
    int fd;
};

/* Makes this process's own folder in `state_dir`, which may be NULL for the default. */
int store_open(const char *state_dir, struct store *store, struct error *err);
void store_done(struct store *store);

/* Gives the descriptor of an empty file without a name, or -1 with errno. */
int store_new_file(const struct store *store);
/* Fails unless a small file can be written, and STORE_ROOM_LEAST bytes are free. Blocks. */
int store_check(const struct store *store, struct error *err);
/* Call it after a failure to write `bytes`. If they would not fit even the empty disk, turns `err`
 * into an ERR_STAGING_FAILED for which fault_is_small_disk() is true. Blocks. */
void store_explain_failure(const struct store *store, size_t bytes, struct error *err);

/* A tree on disk under a random name, which no run can ask for. */
struct unpacked_tree {
    struct token name;
    size_t bytes; /* Roughly what it takes on disk. */
};

/* Blocks; any thread may call it. A failure leaves nothing behind. */
int store_unpack(const struct store *store, struct slice pack, struct unpacked_tree *ret_tree,
                 struct error *err);

/* For start-up: unpacks a tree under its digest, unless it is there. Blocks. */
int store_add(const struct store *store, const struct digest *digest, struct slice pack,
              struct error *err);
