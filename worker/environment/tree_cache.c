#include "worker/environment/tree_cache.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "shared/base/file.h"

struct cached_tree {
    struct tree_cache *cache;
    struct link link;
    struct digest digest;
    size_t bytes;
    size_t holders;
    bool is_permanent; /* It came from --units, and so cannot be fetched again. */
};

static void remove_trash(struct chore *chore)
{
    const struct tree_cache *cache = CONTAINER_OF(chore, struct tree_cache, remove_trash);
    for (size_t i = 0; i < cache->removing.count; i++)
        folder_remove(cache->store->fd, cache->removing.items[i]);
}

/* Renames the folder on the loop's thread, so the pool never removes a tree that has come back. */
static void evict(struct tree_cache *cache, struct cached_tree *tree)
{
    struct token name = token_new();
    if (renameat(cache->store->fd, tree->digest.text, cache->store->fd, name.text) == 0)
        strings_add(&cache->trash, name.text);
    else if (errno == ENOSPC || errno == EDQUOT) /* Even a new name may take room. */
        folder_remove(cache->store->fd, tree->digest.text);
    map_remove(&cache->by_digest, slice_of(tree->digest.text));
    cache->bytes -= tree->bytes;
    free(tree);
}

static void trim(struct task *task)
{
    struct tree_cache *cache = CONTAINER_OF(task, struct tree_cache, trim);
    while (cache->bytes > cache->budget && cache->idle.first)
        evict(cache, LIST_POP(&cache->idle, struct cached_tree, link));
    if (cache->trash.count == 0 || cache->removing.count > 0)
        return;
    cache->removing = cache->trash;
    cache->trash = (struct strings){ 0 };
    pool_submit(cache->pool, &cache->remove_trash);
}

static void on_removed(struct task *task)
{
    struct tree_cache *cache = CONTAINER_OF(task, struct tree_cache, removed);
    strings_done(&cache->removing);
    loop_post(cache->loop, &cache->trim);
}

void tree_cache_init(struct tree_cache *cache, struct loop *loop, struct pool *pool,
                     const struct store *store, size_t budget)
{
    *cache = (struct tree_cache){
        loop, pool, store, budget, .trim.run = trim, .removed.run = on_removed
    };
    cache->remove_trash = (struct chore){ .work = remove_trash, .done = &cache->removed };
}

void tree_cache_done(struct tree_cache *cache)
{
    task_cancel(&cache->trim);
    task_cancel(&cache->removed);
    map_clear(&cache->by_digest, free);
    strings_done(&cache->trash);
    strings_done(&cache->removing);
}

struct cached_tree *tree_cache_hold(struct tree_cache *cache, const struct digest *digest)
{
    struct cached_tree *tree = map_get(&cache->by_digest, slice_of(digest->text));
    if (tree) {
        tree->holders++;
        link_remove(&tree->link);
    }
    return tree;
}

int tree_cache_adopt(struct tree_cache *cache, const struct digest *digest,
                     const struct unpacked_tree *unpacked, struct cached_tree **ret_tree,
                     struct error *err)
{
    int fd = cache->store->fd;
    bool is_new = faccessat(fd, digest->text, F_OK, 0) < 0;
    int status = is_new && renameat(fd, unpacked->name.text, fd, digest->text) < 0
                     ? error_errno(err, ERR_SYSTEM, "rename a folder in %s", cache->store->path)
                     : 0;
    if (!is_new || status < 0)
        strings_add(&cache->trash, unpacked->name.text);
    loop_post(cache->loop, &cache->trim);
    if (status < 0)
        return -1;

    bool is_known = map_get(&cache->by_digest, slice_of(digest->text));
    *ret_tree = tree_cache_reserve(cache, digest);
    if (!is_known) {
        (*ret_tree)->is_permanent = !is_new;
        tree_cache_weigh(*ret_tree, is_new ? unpacked->bytes : 0);
    }
    return 0;
}

void tree_cache_release(struct cached_tree *tree)
{
    if (!tree || --tree->holders > 0 || tree->is_permanent)
        return;
    list_append(&tree->cache->idle, &tree->link);
    if (tree->cache->bytes > tree->cache->budget)
        loop_post(tree->cache->loop, &tree->cache->trim);
}

bool tree_cache_shrink(struct tree_cache *cache)
{
    if (!cache->idle.first)
        return false;
    size_t half = cache->bytes / 2;
    do
        evict(cache, LIST_POP(&cache->idle, struct cached_tree, link));
    while (cache->bytes > half && cache->idle.first);
    loop_post(cache->loop, &cache->trim);
    return true;
}

struct cached_tree *tree_cache_reserve(struct tree_cache *cache, const struct digest *digest)
{
    if (!map_get(&cache->by_digest, slice_of(digest->text))) {
        struct cached_tree *tree = NEW(struct cached_tree);
        *tree = (struct cached_tree){ cache, .digest = *digest };
        map_put(&cache->by_digest, slice_of(digest->text), tree);
    }
    return tree_cache_hold(cache, digest);
}

struct cached_tree *tree_cache_share(struct cached_tree *tree)
{
    tree->holders++;
    return tree;
}

void tree_cache_weigh(struct cached_tree *tree, size_t bytes)
{
    tree->cache->bytes += bytes - tree->bytes;
    tree->bytes = bytes;
}

void tree_cache_discard(struct cached_tree *tree)
{
    if (!tree || tree->holders > 1) {
        tree_cache_release(tree);
        return;
    }
    loop_post(tree->cache->loop, &tree->cache->trim);
    evict(tree->cache, tree);
}
