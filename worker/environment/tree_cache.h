/* Keeps fetched and built trees within a budget of disk space. The least recently used are evicted
 * first, and a tree that is held never is. For the loop's thread only. */
#pragma once

#include "shared/base/map.h"
#include "worker/environment/store.h"
#include "worker/loop/pool.h"

struct cached_tree;

/* It must not move. */
struct tree_cache {
    struct loop *loop;
    struct pool *pool;
    const struct store *store;
    size_t budget;

    struct map by_digest;
    struct list idle; /* Trees that nobody holds, the least recently used first. */
    size_t bytes;
    struct strings trash, removing; /* Folders to remove, and those that the pool is removing. */
    struct task trim, removed;
    struct chore remove_trash;
};

void tree_cache_init(struct tree_cache *cache, struct loop *loop, struct pool *pool,
                     const struct store *store, size_t budget);
/* Call it when the pool has stopped, and no tree is held. */
void tree_cache_done(struct tree_cache *cache);

/* Holds a tree until tree_cache_release(). Gives NULL if the tree is not there. */
struct cached_tree *tree_cache_hold(struct tree_cache *cache, const struct digest *digest);
/* Gives an unpacked tree its digest as its name, and holds it. */
int tree_cache_adopt(struct tree_cache *cache, const struct digest *digest,
                     const struct unpacked_tree *unpacked, struct cached_tree **ret_tree,
                     struct error *err);
/* Accepts NULL. */
void tree_cache_release(struct cached_tree *tree);

/* Evicts trees that nobody holds, down to half the present size. Gives whether any went. */
bool tree_cache_shrink(struct tree_cache *cache);

/* Holds a folder that the caller makes or changes itself, whether or not it exists yet. */
struct cached_tree *tree_cache_reserve(struct tree_cache *cache, const struct digest *digest);
/* Holds a held tree once more. */
struct cached_tree *tree_cache_share(struct cached_tree *tree);
void tree_cache_weigh(struct cached_tree *tree, size_t bytes);
/* Releases a tree, and removes it unless another holds it. Accepts NULL. */
void tree_cache_discard(struct cached_tree *tree);
