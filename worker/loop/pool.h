/* A few threads for work that would hold up the loop: disk, name look-ups, heavy parsing. */
#pragma once

#include "worker/loop/loop.h"

struct pool;

/* From pool_submit() until `done` runs, the loop's thread leaves alone all that `work` touches. */
struct chore {
    void (*work)(struct chore *chore);
    struct task *done;
    struct link link;
};

int pool_new(struct loop *loop, size_t threads, struct pool **ret_pool, struct error *err);
/* Waits for the chores that are under way, and drops the rest. */
void pool_free(struct pool *pool);

void pool_submit(struct pool *pool, struct chore *chore);
