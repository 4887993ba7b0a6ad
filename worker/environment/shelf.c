#include "worker/environment/shelf.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "shared/base/file.h"

struct shelved {
    struct shelf *shelf;
    struct link link;
    struct digest digest;
    size_t bytes;
    size_t holders;
    bool is_operators; /* It came from --units, and so cannot be fetched again. */
};

static void burn(struct chore *chore)
{
    const struct shelf *shelf = CONTAINER_OF(chore, struct shelf, burn);
    for (size_t i = 0; i < shelf->burning.count; i++)
        folder_remove(shelf->store->fd, shelf->burning.items[i]);
}

/* Names change only on this thread, so a tree is never removed after it has come back. */
static void throw_away(struct shelf *shelf, struct shelved *tree)
{
    struct token name = token_new();
    if (renameat(shelf->store->fd, tree->digest.text, shelf->store->fd, name.text) == 0)
        strings_add(&shelf->rubbish, name.text);
    else if (errno == ENOSPC || errno == EDQUOT) /* Even a new name may take room. */
        folder_remove(shelf->store->fd, tree->digest.text);
    map_remove(&shelf->by_digest, slice_of(tree->digest.text));
    shelf->bytes -= tree->bytes;
    free(tree);
}

static void tidy(struct task *task)
{
    struct shelf *shelf = CONTAINER_OF(task, struct shelf, tidy);
    while (shelf->bytes > shelf->budget && shelf->idle.first)
        throw_away(shelf, LIST_POP(&shelf->idle, struct shelved, link));
    if (shelf->rubbish.count == 0 || shelf->burning.count > 0)
        return;
    shelf->burning = shelf->rubbish;
    shelf->rubbish = (struct strings){ 0 };
    pool_submit(shelf->pool, &shelf->burn);
}

static void on_burnt(struct task *task)
{
    struct shelf *shelf = CONTAINER_OF(task, struct shelf, burnt);
    strings_done(&shelf->burning);
    loop_post(shelf->loop, &shelf->tidy);
}

void shelf_init(struct shelf *shelf)
{
    shelf->tidy.run = tidy;
    shelf->burnt.run = on_burnt;
    shelf->burn = (struct chore){ .work = burn, .done = &shelf->burnt };
}

void shelf_done(struct shelf *shelf)
{
    task_cancel(&shelf->tidy);
    task_cancel(&shelf->burnt);
    map_clear(&shelf->by_digest, free);
    strings_done(&shelf->rubbish);
    strings_done(&shelf->burning);
}

struct shelved *shelf_hold(struct shelf *shelf, const struct digest *digest)
{
    struct shelved *tree = map_get(&shelf->by_digest, slice_of(digest->text));
    if (tree) {
        tree->holders++;
        link_remove(&tree->link);
    }
    return tree;
}

int shelf_adopt(struct shelf *shelf, const struct digest *digest, const struct draft *draft,
                struct shelved **ret_tree, struct error *err)
{
    int fd = shelf->store->fd;
    bool is_new = faccessat(fd, digest->text, F_OK, 0) < 0;
    int status = is_new && renameat(fd, draft->name.text, fd, digest->text) < 0
                     ? error_errno(err, ERR_SYSTEM, "rename a folder in %s", shelf->store->path)
                     : 0;
    if (!is_new || status < 0)
        strings_add(&shelf->rubbish, draft->name.text);
    loop_post(shelf->loop, &shelf->tidy);
    if (status < 0)
        return -1;

    bool is_known = map_get(&shelf->by_digest, slice_of(digest->text));
    *ret_tree = shelf_reserve(shelf, digest);
    if (!is_known) {
        (*ret_tree)->is_operators = !is_new;
        shelf_weigh(*ret_tree, is_new ? draft->bytes : 0);
    }
    return 0;
}

void shelf_release(struct shelved *tree)
{
    if (!tree || --tree->holders > 0 || tree->is_operators)
        return;
    list_append(&tree->shelf->idle, &tree->link);
    if (tree->shelf->bytes > tree->shelf->budget)
        loop_post(tree->shelf->loop, &tree->shelf->tidy);
}

bool shelf_shrink(struct shelf *shelf)
{
    if (!shelf->idle.first)
        return false;
    size_t half = shelf->bytes / 2;
    do
        throw_away(shelf, LIST_POP(&shelf->idle, struct shelved, link));
    while (shelf->bytes > half && shelf->idle.first);
    loop_post(shelf->loop, &shelf->tidy);
    return true;
}

struct shelved *shelf_reserve(struct shelf *shelf, const struct digest *digest)
{
    if (!map_get(&shelf->by_digest, slice_of(digest->text))) {
        struct shelved *tree = NEW(struct shelved);
        *tree = (struct shelved){ shelf, .digest = *digest };
        map_put(&shelf->by_digest, slice_of(digest->text), tree);
    }
    return shelf_hold(shelf, digest);
}

struct shelved *shelf_share(struct shelved *tree)
{
    tree->holders++;
    return tree;
}

void shelf_weigh(struct shelved *tree, size_t bytes)
{
    tree->shelf->bytes += bytes - tree->bytes;
    tree->bytes = bytes;
}

void shelf_discard(struct shelved *tree)
{
    if (!tree)
        return;
    loop_post(tree->shelf->loop, &tree->shelf->tidy);
    throw_away(tree->shelf, tree);
}
