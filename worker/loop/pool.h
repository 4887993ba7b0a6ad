/* A few threads for work that would hold up the loop: disk, name look-ups, heavy parsing. */
#pragma once

#include "worker/loop/loop.h"

struct pool;

int pool_new(struct loop *loop, size_t threads, struct pool **ret_pool, struct error *err);
/* Waits for the chores that are under way, and drops the rest. */
void pool_free(struct pool *pool);

void pool_submit(struct pool *pool, struct chore *chore);
