/* Checks that a Redis is set up to keep what it is given. Both functions block, change nothing, and
 * fail with ERR_MALFORMED if it is not. */
#pragma once

#include "shared/redis/connection.h"

int server_check_eviction(struct redis *redis, const char *label, struct error *err);
/* Whether each write survives a crash. Returns 1, or 0 if Redis does not tell. */
int server_check_durability(struct redis *redis, const char *label, struct error *err);
