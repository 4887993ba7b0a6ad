/* Whether a Redis is set up to keep what it is given. Everything here blocks, changes nothing, and
 * fails with ERR_MALFORMED if the answer is no. */
#pragma once

#include "shared/redis/connection.h"

int server_check_eviction(struct redis *redis, const char *label, struct error *err);
/* Whether each write survives a crash. Returns 1, or 0 if Redis does not tell. */
int server_check_durability(struct redis *redis, const char *label, struct error *err);
