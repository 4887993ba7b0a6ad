#include "worker/servers/known.h"

#include <stdlib.h>
#include <string.h>

static void move_to_end(struct strings *known, size_t index)
{
    char *address = known->items[index];
    memmove(known->items + index, known->items + index + 1,
            (known->count - index - 1) * sizeof *known->items);
    known->items[known->count - 1] = address;
}

enum sighting known_servers_add(struct strings *known, const char *address)
{
    for (size_t i = 0; i < known->count; i++) {
        if (strcmp(known->items[i], address) == 0) {
            move_to_end(known, i);
            return SIGHTING_KNOWN;
        }
    }
    if (known->count < KNOWN_SERVERS_MAX) {
        strings_add(known, address);
        return SIGHTING_NEW;
    }
    free(known->items[0]);
    known->items[0] = string_copy(address);
    move_to_end(known, 0);
    return SIGHTING_CROWDS_OUT;
}
