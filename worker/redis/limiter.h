/* The counters of a fleet's quotas, in Redis. limiter.lua describes their keys. */
#pragma once

#include "shared/redis/address.h"
#include "worker/core/limiter.h"
#include "worker/loop/loop.h"

/* All of it is borrowed. */
struct limiter_options {
    struct loop *loop;
    const struct redis_address *address;
    const char *fleet;
    int64_t lease_ms;
};

/* Blocks until Redis answers. Later it reconnects by itself. */
int limiter_open_redis(const struct limiter_options *options, struct limiter **ret_limiter,
                       struct error *err);
