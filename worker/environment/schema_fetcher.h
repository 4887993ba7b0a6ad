/* Fetches schemas for the core. It has threads of its own, so that a schema registry which hangs
 * holds up no other work. They start with the first fetch. */
#pragma once

#include <stdatomic.h>

#include "worker/core/ports.h"
#include "worker/loop/pool.h"

/* The caller sets `loop`, and zeroes the rest. */
struct schema_fetcher {
    struct loop *loop;
    struct pool *pool;
    atomic_bool is_stopping;
};

void schema_fetcher_submit(struct schema_fetcher *fetcher, struct schema_request *request);
/* Cuts the fetches that are under way short, waits for them, and drops the rest. */
void schema_fetcher_stop(struct schema_fetcher *fetcher);
