/* A set of files in memory, and its packed form, whose SHA-256 names it everywhere.
 *
 * A pack is the line "runfleet-tree-1", then for each entry in byte order of the paths the line
 * "KIND PATH_BYTES CONTENT_BYTES[ TICK]", the path and the content. A tick of 0 is left out. It
 * holds no owner and no clock's time, so the same files always give the same digest. */
#pragma once

#include <stdint.h>
#include <time.h>

#include "shared/base/buffer.h"
#include "shared/base/error.h"
#include "shared/base/map.h"

#define TREE_BYTES_MAX (256 * MIB)
#define TREE_ENTRIES_MAX 50000
#define TREE_PATH_BYTES_MAX 1024
#define TREE_DEPTH_MAX 64
/* 2000-01-01. Tools refuse times near 1970, and a zip holds none before 1980. */
#define TREE_EPOCH_SECONDS 946684800
#define PACK_BYTES_MAX (TREE_BYTES_MAX + TREE_ENTRIES_MAX * (TREE_PATH_BYTES_MAX + (size_t)32))

enum tree_kind {
    TREE_FOLDER = 'd',
    TREE_FILE = 'f',
    TREE_PROGRAM = 'x',
    TREE_LINK = 'l', /* Its content is its target. */
};

struct tree_entry {
    char *path; /* Relative and normalised. */
    enum tree_kind kind;
    struct buffer content;
    /* Its rank by age, which `make` goes by: 0 for the oldest, and for a folder. On
     * disk its time is so many seconds after TREE_EPOCH_SECONDS; a compiled file of tick 0 is a
     * second older still. */
    int64_t tick;
    struct timespec modified; /* What tree_add_dated() was told. */
};

/* A zeroed tree is empty. */
struct tree {
    struct map entries;
    size_t bytes;
};

#define AUTO_TREE DONE(tree_done)

/* Adds an entry and the folders that lead to it. Fails with ERR_MALFORMED for a path that leaves
 * the tree, is taken, or leads through a file or a link, and past the limits. */
int tree_add(struct tree *tree, const char *path, enum tree_kind kind, struct slice content,
             struct error *err);
/* The same, with a time for tree_order_by_age(). */
int tree_add_dated(struct tree *tree, const char *path, enum tree_kind kind, struct slice content,
                   struct timespec modified, struct error *err);
/* Turns the times into ticks. Entries of one time get one tick. */
void tree_order_by_age(struct tree *tree);
const struct tree_entry *tree_get(const struct tree *tree, const char *path);
/* Takes out one entry that is not a folder. */
void tree_remove(struct tree *tree, const char *path);
/* Adds to `to_folder` what lies in `from_folder` of another tree, except for the path `skipped`,
 * which may be NULL, and for what is taken. */
int tree_copy(struct tree *to, const char *to_folder, const struct tree *from,
              const char *from_folder, const char *skipped, struct error *err);
void tree_done(struct tree *tree);

struct buffer tree_pack(const struct tree *tree);
/* Writes the pack an entry at a time. Blocks, and leaves the cause in errno. */
int tree_pack_to(const struct tree *tree, int fd);
/* Adds what a pack holds. Any bytes are safe to give it. */
int tree_unpack(struct tree *tree, struct slice pack, struct error *err);

enum link_rule {
    LINKS_STAY_INSIDE,
    LINKS_LEAD_ANYWHERE
};

/* Whether a link at the relative `path` is sure to lead to nothing above where that path starts. */
bool tree_link_stays_inside(const char *path, const char *target);

/* Adds the members of a tar or a zip to `folder`, in their order of age. Any bytes are safe. */
int tree_add_archive(struct tree *tree, const char *folder, struct slice archive,
                     enum link_rule links, struct error *err);

/* These three block, and follow no link. A folder is read whole, with its order of age. An author's
 * sources are read without what differs between checkouts: times, .git, and the caches of tools. */
int tree_read_folder(struct tree *tree, int dir_fd, struct error *err);
int tree_read_sources(struct tree *tree, int dir_fd, struct error *err);
int tree_write_folder(const struct tree *tree, int dir_fd, struct error *err);
