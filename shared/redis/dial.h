/* What connection.c gives login.c. For those two alone. */
#pragma once

#include "shared/redis/connection.h"

/* Blocks while it connects to one server, with the TLS of `address`. It has sent nothing yet. */
int redis_dial(const struct redis_address *address, const char *host, const char *port,
               int patience_ms, struct redis **ret_redis, struct error *err);
