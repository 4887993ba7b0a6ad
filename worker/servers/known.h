/* Every address at which the worker has seen one of the fleet's servers. None is forgotten while
 * there is room: a server that is no longer named may still hold the fleet's data. No I/O happens
 * here. */
#pragma once

#include "shared/base/strings.h"

#define KNOWN_SERVERS_MAX 1024

enum sighting {
    SIGHTING_KNOWN,
    SIGHTING_NEW,
    SIGHTING_CROWDS_OUT, /* New, and it took the place of the address that was unseen longest. */
};

/* `known` is in the order in which its addresses were last seen. */
enum sighting known_servers_add(struct strings *known, const char *address);
