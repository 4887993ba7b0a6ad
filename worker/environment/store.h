/* The trees that runs start from, on local disk, each in a folder that its digest names. They last
 * as long as the worker does: the launcher removes them. */
#pragma once

#include "shared/base/buffer.h"
#include "shared/base/error.h"
#include "shared/crypto/digest.h"

#define STORE_ROOM_LEAST MIB

/* Zeroed, it is not open. */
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
/* For a failure to write `bytes` there. If they would not fit even the empty disk, it becomes
 * ERR_STAGING_FAILED, and one of which fault_is_small_disk() holds. Blocks. */
void store_explain_failure(const struct store *store, size_t bytes, struct error *err);

/* A tree under a name that no run can ask for. */
struct unpacked_tree {
    struct token name;
    size_t bytes; /* About what it takes on disk. */
};

/* Blocks; any thread may call it. A failure leaves nothing behind. */
int store_unpack(const struct store *store, struct slice pack, struct unpacked_tree *ret_tree,
                 struct error *err);

/* For start-up: unpacks a tree under its digest, unless it is there. Blocks. */
int store_add(const struct store *store, const struct digest *digest, struct slice pack,
              struct error *err);
