/* Keeps the trees that were fetched or built within a budget. Those that were used longest ago go
 * first, and never one that is held. It lives on the loop's thread. */
#pragma once

#include "shared/base/map.h"
#include "worker/environment/store.h"
#include "worker/loop/pool.h"

struct cached_tree;

/* Its owner fills in the first group of fields, and calls tree_cache_init(). It must not move. */
struct tree_cache {
    struct loop *loop;
    struct pool *pool;
    const struct store *store;
    size_t budget;

    struct map by_digest;
    struct list idle; /* The one that was used longest ago first. */
    size_t bytes;
    struct strings trash, removing; /* Folders to remove, and those that the pool is removing. */
    struct task trim, removed;
    struct chore remove_trash;
};

void tree_cache_init(struct tree_cache *cache);
/* The pool has stopped, and nothing is held. */
void tree_cache_done(struct tree_cache *cache);

/* Gives NULL if the tree is not there. */
struct cached_tree *tree_cache_hold(struct tree_cache *cache, const struct digest *digest);
/* Makes a draft the tree of that digest, and holds it. */
int tree_cache_adopt(struct tree_cache *cache, const struct digest *digest,
                     const struct unpacked_tree *unpacked, struct cached_tree **ret_tree,
                     struct error *err);
/* Accepts NULL. */
void tree_cache_release(struct cached_tree *tree);

/* Drops trees that nobody holds, down to half of what it has. Gives whether there were any. */
bool tree_cache_shrink(struct tree_cache *cache);

/* For a folder that its holder makes or changes itself. This holds it, whether it exists or not. */
struct cached_tree *tree_cache_reserve(struct tree_cache *cache, const struct digest *digest);
/* Holds it once more. */
struct cached_tree *tree_cache_share(struct cached_tree *tree);
void tree_cache_weigh(struct cached_tree *tree, size_t bytes);
/* Removes one that nobody else holds. Accepts NULL. */
void tree_cache_discard(struct cached_tree *tree);
