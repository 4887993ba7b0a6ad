/* Connecting to a host that has several addresses. */
#pragma once

#include <netdb.h>

#define SOCKET_ADDRESSES_MAX 16

/* Blocks for at most `patience_ms`. Tries the addresses in order, and begins the next attempt while
 * a silent one goes on, as RFC 8305 does. Gives the first socket that connects, which is
 * non-blocking, or -1 with the cause in errno. */
int socket_connect_any(const struct addrinfo *targets, int patience_ms);
