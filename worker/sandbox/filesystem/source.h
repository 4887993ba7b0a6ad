/* Checks a plan's mount against the grants, and opens its source on this host. Every backend that
 * mounts uses this. It blocks, and reads the names of files but not their content. */
#pragma once

#include "shared/policy/allowlist.h"
#include "shared/record/mount.h"
#include "worker/sandbox/protocol.h"

/* Of one mount: the names that are searched for blocked ones, and those that are found. */
#define SOURCE_NAMES_MAX 250000
#define SOURCE_COVERED_MAX 256

struct source_rules {
    const char *trees_path;         /* Absolute, and without links. */
    const struct allowlist *mounts; /* All that the backend's own settings grant and block. */
};

/* Zeroed, it is empty. */
struct source {
    char *path; /* Absolute, and without links when it was checked. */
    int fd;     /* With O_PATH: what was checked. */
    enum mount_mode mode;
    bool is_tree; /* It lies in the worker's store, and so belongs to the worker's user. */
    /* What is blocked within it, relative to it. The backend covers each with an empty one. */
    struct strings covered_files, covered_folders;
};

/* Checks the mount of that index, its target too. Fails with ERR_MOUNT_NOT_ALLOWED, or with
 * ERR_ISOLATION_UNAVAILABLE if it cannot be opened. */
int source_open(const struct source_rules *rules, const struct sandbox_spec *spec, size_t index,
                struct source *source, struct error *err);
/* The tree that `name`, which is a digest or DIGEST/PATH, stands for. */
int source_open_tree(const struct source_rules *rules, const char *name, struct source *source,
                     struct error *err);
void source_done(struct source *source);

/* Opens a path beneath a folder with O_PATH, through no link. Leaves the cause in errno. */
int source_open_beneath(int folder_fd, const char *path);
/* Gives a detached mount of `fd` with these MOUNT_ATTR flags. Leaves the cause in errno. */
int source_clone(int fd, uint64_t attributes);
