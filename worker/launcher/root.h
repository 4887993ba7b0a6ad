/* What a slot's runs have in common and cannot change: a read-only root tree. Every error is
 * ERR_ISOLATION_UNAVAILABLE. */
#pragma once

#include "shared/base/strings.h"
#include "worker/launcher/identity.h"

/* What covers the blocked parts of a mount. */
#define ROOT_EMPTY_FILE "/dev/.empty-file"
#define ROOT_EMPTY_FOLDER "/dev/.empty-folder"

struct root {
    int namespace_fd; /* A mount namespace that holds the tree. Each run starts from a copy. */
    int writable_fd;  /* The tree's top, for making mount points. */
};

/* Leaves the caller in its own mount namespace. `staging` is any folder, which is covered for a
 * moment where nobody else sees it; `extra_paths` are shown besides /usr. A tree that is
 * `for_network` also has what DNS and TLS need. */
int root_build(const char *staging, const struct strings *extra_paths, bool for_network,
               const struct identity *identity, struct root *ret_root, struct error *err);

/* Adds the folders outside /usr that a Python interpreter needs. Fails with ERR_USAGE. */
int root_find_python(const char *python, struct strings *extra_paths, struct error *err);
