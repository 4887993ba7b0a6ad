/* What a slot's runs have in common and cannot change: a read-only root tree. Every error is
 * ERR_ISOLATION_UNAVAILABLE. */
#pragma once

#include "shared/base/strings.h"
#include "worker/sandbox/isolation/identity.h"
#include "worker/sandbox/isolation/slot_cgroup.h"

/* These are mounted over the blocked files and folders of a mount. */
#define ROOT_EMPTY_FILE "/dev/.empty-file"
#define ROOT_EMPTY_FOLDER "/dev/.empty-folder"

struct root {
    int namespace_fd; /* A mount namespace that holds the tree. Each run starts from a copy. */
    int writable_fd;  /* The tree's top, for making mount points. */
    int64_t cores;
};

struct root_parts {
    const char *staging; /* Any folder. The tree is built on it, in a private mount namespace. */
    const struct strings *shown, *python_prefixes; /* Besides /usr; see shown.h. */
    int etc_fd;                                    /* From etc_open(). It serves one tree. */
    const struct identity *identity;
    const struct slot_cgroup *cgroup;
    bool for_network; /* The tree then names a DNS server. */
};

/* Leaves the caller in its own mount namespace. */
int root_build(const struct root_parts *parts, struct root *ret_root, struct error *err);
/* Between runs: sets how many cores the tree says are online. */
int root_set_cores(struct root *root, int64_t cores, struct error *err);
