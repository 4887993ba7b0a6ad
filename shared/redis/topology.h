/* Which servers stand behind a Redis URL. */
#pragma once

#include "shared/redis/connection.h"

/* Adds the hosts that the Sentinels and the server name: the master, its replicas and the other
 * Sentinels. They are addresses or names, and may repeat. What does not answer within
 * `patience_ms`, or refuses the question, is passed over. Blocks. */
void redis_list_servers(const struct redis_address *address, int patience_ms,
                        struct strings *hosts);

/* Adds the hosts in the text of `INFO replication`. */
void redis_read_replication(const char *info, struct strings *hosts);
