#include "shared/format/json_node.h"

#include <stdlib.h>

/* Node sizes are 16 bytes apart. Five sizes are reused, of which the largest holds a digest. */
#define SIZE_STEP 16
#define SIZE_COUNT 5
#define SPARES_PER_SIZE 8192

/* Freed nodes of one size, linked by `next`. */
struct spares {
    struct json *first;
    size_t room; /* For so many more. */
};

static _Thread_local struct spares spares[SIZE_COUNT];

void json_reuse_nodes(void)
{
#ifndef __SANITIZE_ADDRESS__ /* It has to see each free(). */
    for (size_t i = 0; i < SIZE_COUNT; i++)
        spares[i].room = SPARES_PER_SIZE;
#endif
}

/* malloc() adds eight bytes and rounds up to sixteen, so these sizes waste none. */
static size_t size_class(size_t text_size)
{
    return (text_size + SIZE_STEP / 2) / SIZE_STEP;
}

struct json *json_node_new(size_t text_size)
{
    size_t class = size_class(text_size);
    struct json *node = class < SIZE_COUNT ? spares[class].first : NULL;
    if (!node)
        return memory_checked(malloc(sizeof *node + class * SIZE_STEP + SIZE_STEP / 2));
    spares[class].first = node->next;
    spares[class].room++;
    return node;
}

void json_node_free(struct json *node)
{
    size_t class = size_class(node->text_size);
    if (class >= SIZE_COUNT || spares[class].room == 0) {
        free(node);
        return;
    }
    node->next = spares[class].first;
    spares[class].first = node;
    spares[class].room--;
}
