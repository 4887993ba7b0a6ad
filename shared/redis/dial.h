/* The steps of connecting. For the files of this folder alone. */
#pragma once

#include "shared/redis/connection.h"

/* Blocks while it connects to one server, with the TLS of `address`. It has sent nothing yet. */
int redis_dial(const struct redis_address *address, const char *host, const char *port,
               int patience_ms, struct redis **ret_redis, struct error *err);
/* Blocks while it connects to one of the address's Sentinels, and logs in. */
int redis_connect_sentinel(const struct redis_address *address, size_t index, int patience_ms,
                           struct redis **ret_redis, struct error *err);
/* As redis_connect(), with a timeout of `patience_ms`. */
int redis_connect_within(const struct redis_address *address, int patience_ms,
                         struct redis **ret_redis, struct error *err);
