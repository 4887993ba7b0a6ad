#include "worker/core/heap.h"

#include <stdbool.h>
#include <stdlib.h>

#include "shared/base/memory.h"

#define ROOM_LEAST 4

static void resize(struct heap *heap, size_t room)
{
    heap->items = memory_resize(heap->items, room, sizeof *heap->items);
    heap->room = room;
}

static void give_room_back(struct heap *heap)
{
    if (heap->count == 0)
        heap_done(heap);
    else if (heap->count < heap->room / 4)
        resize(heap, 2 * heap->count);
}

static bool goes_before(const struct heap_item *one, const struct heap_item *other)
{
    return one->rank != other->rank ? one->rank < other->rank : one->offset < other->offset;
}

void heap_push(struct heap *heap, struct heap_item item)
{
    if (heap->count == heap->room)
        resize(heap, 2 * heap->room + ROOM_LEAST);
    size_t at = heap->count++;
    for (; at > 0 && goes_before(&item, &heap->items[(at - 1) / 2]); at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = item;
}

struct heap_item heap_pop(struct heap *heap)
{
    struct heap_item *items = heap->items;
    const struct heap_item least = items[0];
    const struct heap_item last = items[--heap->count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < heap->count; at = child) {
        child += child + 1 < heap->count && goes_before(&items[child + 1], &items[child]);
        if (!goes_before(&items[child], &last))
            break;
        items[at] = items[child];
    }
    items[at] = last;
    give_room_back(heap);
    return least;
}

/* A push writes no further than the item that is being read, so this works in place. */
void heap_remove_tagged(struct heap *heap, const void *tag)
{
    size_t count = heap->count;
    heap->count = 0;
    for (size_t i = 0; i < count; i++)
        if (heap->items[i].tag != tag)
            heap_push(heap, heap->items[i]);
    give_room_back(heap);
}

void heap_done(struct heap *heap)
{
    free(heap->items);
    *heap = (struct heap){ 0 };
}
