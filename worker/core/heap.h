/* A queue of offsets that gives the one with the least rank first, and among equals the least
 * offset. A zeroed heap is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct heap_item {
    int64_t rank;
    int64_t offset;
    void *tag;
};

/* Others may read all items. The first is the least. */
struct heap {
    struct heap_item *items;
    size_t count, room;
};

void heap_push(struct heap *heap, struct heap_item item);
/* The heap is not empty. */
struct heap_item heap_pop(struct heap *heap);
void heap_remove_tagged(struct heap *heap, const void *tag);
void heap_done(struct heap *heap);
