/* Keeps the trees that were fetched or built within a budget. Those that were used longest ago go
 * first, and never one that is held. It lives on the loop's thread. */
#pragma once

#include "shared/base/map.h"
#include "worker/environment/store.h"
#include "worker/loop/pool.h"

struct shelved;

/* Its owner fills in the first group of fields, and calls shelf_init(). It must not move. */
struct shelf {
    struct loop *loop;
    struct pool *pool;
    const struct store *store;
    size_t budget;

    struct map by_digest;
    struct list idle; /* The one that was used longest ago first. */
    size_t bytes;
    struct strings rubbish, burning; /* Folders to remove, and those that the pool is removing. */
    struct task tidy, burnt;
    struct chore burn;
};

void shelf_init(struct shelf *shelf);
/* The pool has stopped, and nothing is held. */
void shelf_done(struct shelf *shelf);

/* Gives NULL if the tree is not there. */
struct shelved *shelf_hold(struct shelf *shelf, const struct digest *digest);
/* Makes a draft the tree of that digest, and holds it. */
int shelf_adopt(struct shelf *shelf, const struct digest *digest, const struct draft *draft,
                struct shelved **ret_tree, struct error *err);
/* Accepts NULL. */
void shelf_release(struct shelved *tree);

/* Drops trees that nobody holds, down to half of what it has. Gives whether there were any. */
bool shelf_shrink(struct shelf *shelf);

/* For a folder that its holder makes or changes itself. This holds it, whether it exists or not. */
struct shelved *shelf_reserve(struct shelf *shelf, const struct digest *digest);
/* Holds it once more. */
struct shelved *shelf_share(struct shelved *tree);
void shelf_weigh(struct shelved *tree, size_t bytes);
/* Removes one that nobody else holds. Accepts NULL. */
void shelf_discard(struct shelved *tree);
