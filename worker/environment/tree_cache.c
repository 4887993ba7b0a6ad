#include "worker/environment/tree_cache.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "shared/base/file.h"

struct cached_tree {
    struct tree_cache *tree_cache;
    struct link link;
    struct digest digest;
    size_t bytes;
    size_t holders;
    bool is_operators; /* It came from --units, and so cannot be fetched again. */
};

static void burn(struct chore *chore)
{
    const struct tree_cache *tree_cache = CONTAINER_OF(chore, struct tree_cache, burn);
    for (size_t i = 0; i < tree_cache->burning.count; i++)
        folder_remove(tree_cache->store->fd, tree_cache->burning.items[i]);
}

/* Names change only on this thread, so a tree is never removed after it has come back. */
static void throw_away(struct tree_cache *tree_cache, struct cached_tree *tree)
{
    struct token name = token_new();
    if (renameat(tree_cache->store->fd, tree->digest.text, tree_cache->store->fd, name.text) == 0)
        strings_add(&tree_cache->rubbish, name.text);
    else if (errno == ENOSPC || errno == EDQUOT) /* Even a new name may take room. */
        folder_remove(tree_cache->store->fd, tree->digest.text);
    map_remove(&tree_cache->by_digest, slice_of(tree->digest.text));
    tree_cache->bytes -= tree->bytes;
    free(tree);
}

static void tidy(struct task *task)
{
    struct tree_cache *tree_cache = CONTAINER_OF(task, struct tree_cache, tidy);
    while (tree_cache->bytes > tree_cache->budget && tree_cache->idle.first)
        throw_away(tree_cache, LIST_POP(&tree_cache->idle, struct cached_tree, link));
    if (tree_cache->rubbish.count == 0 || tree_cache->burning.count > 0)
        return;
    tree_cache->burning = tree_cache->rubbish;
    tree_cache->rubbish = (struct strings){ 0 };
    pool_submit(tree_cache->pool, &tree_cache->burn);
}

static void on_burnt(struct task *task)
{
    struct tree_cache *tree_cache = CONTAINER_OF(task, struct tree_cache, burnt);
    strings_done(&tree_cache->burning);
    loop_post(tree_cache->loop, &tree_cache->tidy);
}

void tree_cache_init(struct tree_cache *tree_cache)
{
    tree_cache->tidy.run = tidy;
    tree_cache->burnt.run = on_burnt;
    tree_cache->burn = (struct chore){ .work = burn, .done = &tree_cache->burnt };
}

void tree_cache_done(struct tree_cache *tree_cache)
{
    task_cancel(&tree_cache->tidy);
    task_cancel(&tree_cache->burnt);
    map_clear(&tree_cache->by_digest, free);
    strings_done(&tree_cache->rubbish);
    strings_done(&tree_cache->burning);
}

struct cached_tree *tree_cache_hold(struct tree_cache *tree_cache, const struct digest *digest)
{
    struct cached_tree *tree = map_get(&tree_cache->by_digest, slice_of(digest->text));
    if (tree) {
        tree->holders++;
        link_remove(&tree->link);
    }
    return tree;
}

int tree_cache_adopt(struct tree_cache *tree_cache, const struct digest *digest,
                     const struct draft *draft, struct cached_tree **ret_tree, struct error *err)
{
    int fd = tree_cache->store->fd;
    bool is_new = faccessat(fd, digest->text, F_OK, 0) < 0;
    int status =
        is_new && renameat(fd, draft->name.text, fd, digest->text) < 0
            ? error_errno(err, ERR_SYSTEM, "rename a folder in %s", tree_cache->store->path)
            : 0;
    if (!is_new || status < 0)
        strings_add(&tree_cache->rubbish, draft->name.text);
    loop_post(tree_cache->loop, &tree_cache->tidy);
    if (status < 0)
        return -1;

    bool is_known = map_get(&tree_cache->by_digest, slice_of(digest->text));
    *ret_tree = tree_cache_reserve(tree_cache, digest);
    if (!is_known) {
        (*ret_tree)->is_operators = !is_new;
        tree_cache_weigh(*ret_tree, is_new ? draft->bytes : 0);
    }
    return 0;
}

void tree_cache_release(struct cached_tree *tree)
{
    if (!tree || --tree->holders > 0 || tree->is_operators)
        return;
    list_append(&tree->tree_cache->idle, &tree->link);
    if (tree->tree_cache->bytes > tree->tree_cache->budget)
        loop_post(tree->tree_cache->loop, &tree->tree_cache->tidy);
}

bool tree_cache_shrink(struct tree_cache *tree_cache)
{
    if (!tree_cache->idle.first)
        return false;
    size_t half = tree_cache->bytes / 2;
    do
        throw_away(tree_cache, LIST_POP(&tree_cache->idle, struct cached_tree, link));
    while (tree_cache->bytes > half && tree_cache->idle.first);
    loop_post(tree_cache->loop, &tree_cache->tidy);
    return true;
}

struct cached_tree *tree_cache_reserve(struct tree_cache *tree_cache, const struct digest *digest)
{
    if (!map_get(&tree_cache->by_digest, slice_of(digest->text))) {
        struct cached_tree *tree = NEW(struct cached_tree);
        *tree = (struct cached_tree){ tree_cache, .digest = *digest };
        map_put(&tree_cache->by_digest, slice_of(digest->text), tree);
    }
    return tree_cache_hold(tree_cache, digest);
}

struct cached_tree *tree_cache_share(struct cached_tree *tree)
{
    tree->holders++;
    return tree;
}

void tree_cache_weigh(struct cached_tree *tree, size_t bytes)
{
    tree->tree_cache->bytes += bytes - tree->bytes;
    tree->bytes = bytes;
}

void tree_cache_discard(struct cached_tree *tree)
{
    if (!tree)
        return;
    loop_post(tree->tree_cache->loop, &tree->tree_cache->tidy);
    throw_away(tree->tree_cache, tree);
}
