/* A draft is the config as a reload has read it. The reading is made twice by the same code: first
 * with the rights that the worker started with, into a snapshot, and then by the worker from that
 * snapshot. Everything here blocks. */
#pragma once

#include "worker/process/services.h"
#include "worker/process/snapshot.h"
#include "worker/sandbox/grants.h"

/* A unit's files, which lie in the store under a random name. */
struct new_tree {
    struct link link;
    struct digest digest;
    struct unpacked_tree unpacked;
};

/* Zeroed, it is empty. */
struct draft {
    struct settings settings;
    struct services services; /* Only the credentials. */
    struct config *config;
    int store_fd;          /* Borrowed, and set with the first new tree. */
    struct list new_trees; /* Of the config's units, except those of the config before it. */
};

/* Reads the config that `settings` name, writes a snapshot to `fd`, and fills in `grants`. What is
 * wrong with the config goes into the snapshot. Fails, with errno, only if `fd` cannot be written.
 */
int draft_record(const struct settings *settings, int fd, struct grants *grants);

/* What a draft builds on. All of it is borrowed. */
struct draft_base {
    const struct settings *settings;
    const struct config *config;
    const struct store *store;
};

/* Fails as a worker's start would, and also if a unit is broken that was not before. Call
 * snapshot_replay_files() first. */
int draft_replay(const struct snapshot *snapshot, const struct draft_base *base,
                 struct draft *draft, struct error *err);
/* Removes the new trees that are left from the store. Nothing else may hold the config any more. */
void draft_done(struct draft *draft);
