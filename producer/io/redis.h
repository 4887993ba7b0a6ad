/* A command's connection to Redis. */
#pragma once

#include "shared/redis/connection.h"

/* Connects to the Redis of the setting `id`, or to that of --redis-url if it has none. Blocks. */
int redis_reach(const struct settings *settings, enum setting_id id, struct redis **ret_redis,
                struct error *err);
