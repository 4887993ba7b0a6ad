#include "worker/core/stubs.h"

#include <stdlib.h>
#include <string.h>

#include "worker/core/cancels.h"
#include "worker/core/fingerprint.h"

#define ROOM_LEAST 16

_Static_assert(sizeof(struct stub) + sizeof(struct heap_item) <= 72,
               "docs/limits.md states the size of a stub");

struct ordered_key {
    size_t stubs;
    int64_t last_due_ms;
};

static struct slice bytes_of(const uint64_t *hash)
{
    return (struct slice){ (const char *)hash, sizeof *hash };
}

struct stub stub_of(const struct kafka_record *origin, uint64_t fingerprint,
                    const struct delayed_terms *terms)
{
    AUTO_FREE char *run_id = memory_copy(terms->run_id.data, terms->run_id.size);
    return (struct stub){
        .origin = origin->offset,
        .fingerprint = fingerprint,
        .due_ms = terms->due_ms,
        .key_hash = origin->key.size > 0 ? short_hash(origin->key) : 0,
        .run_hash = cancels_hash(run_id),
        .state = STUB_WRITING,
        .keeps_order = terms->keeps_order,
    };
}

/* The index of the first stub whose origin is not before `origin`. */
static size_t seek(const struct stubs *stubs, int64_t origin)
{
    size_t low = 0;
    for (size_t high = stubs->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (stubs->items[middle].origin < origin)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* An origin has several stubs only if its topic was made anew. */
#define FOR_EACH_OF_ORIGIN(i, stubs, wanted)                                                       \
    for (size_t i = seek(stubs, wanted);                                                           \
         (i) < (stubs)->count && (stubs)->items[i].origin == (wanted); (i)++)

struct stub *stubs_find(const struct stubs *stubs, int64_t origin, uint64_t fingerprint)
{
    FOR_EACH_OF_ORIGIN(i, stubs, origin)
        if (stubs->items[i].fingerprint == fingerprint && stubs->items[i].state != STUB_REMOVED)
            return &stubs->items[i];
    return NULL;
}

bool stubs_have_origin(const struct stubs *stubs, int64_t origin)
{
    FOR_EACH_OF_ORIGIN(i, stubs, origin)
        if (stubs->items[i].state != STUB_REMOVED)
            return true;
    return false;
}

static void resize(struct stubs *stubs, size_t room)
{
    stubs->items = memory_resize(stubs->items, room, sizeof *stubs->items);
    stubs->room = room;
}

void stubs_schedule(struct stubs *stubs, struct stub *stub)
{
    stub->state = STUB_WAITING;
    heap_push(&stubs->by_due, (struct heap_item){ stub->due_ms, stub->origin, NULL });
}

static bool has_ordered_key(const struct stub *stub)
{
    return stub->keeps_order && stub->key_hash != 0;
}

static void join_key(struct stubs *stubs, const struct stub *stub)
{
    struct ordered_key *key = map_get(&stubs->keys, bytes_of(&stub->key_hash));
    if (!key)
        map_put(&stubs->keys, bytes_of(&stub->key_hash), key = NEW(struct ordered_key));
    key->stubs++;
    if (stub->due_ms > key->last_due_ms)
        key->last_due_ms = stub->due_ms;
}

static void leave_key(struct stubs *stubs, const struct stub *stub)
{
    struct ordered_key *key = map_get(&stubs->keys, bytes_of(&stub->key_hash));
    if (--key->stubs == 0)
        free(map_remove(&stubs->keys, bytes_of(&stub->key_hash)));
}

/* Copies are made nearly in the order of their origins, so few stubs have to move. */
void stubs_add(struct stubs *stubs, const struct stub *stub)
{
    if (stubs->count == stubs->room)
        resize(stubs, stubs->room + stubs->room / 2 + ROOM_LEAST);
    size_t at = seek(stubs, stub->origin);
    memmove(stubs->items + at + 1, stubs->items + at, (stubs->count - at) * sizeof *stub);
    stubs->items[at] = *stub;
    stubs->count++;
    stubs->live++;
    if (stub->state == STUB_WAITING)
        stubs_schedule(stubs, &stubs->items[at]);
    if (has_ordered_key(stub))
        join_key(stubs, stub);
}

/* Drops the removed stubs, and their places in the heap. */
static void compact(struct stubs *stubs)
{
    heap_done(&stubs->by_due);
    size_t kept = 0;
    for (size_t i = 0; i < stubs->count; i++) {
        if (stubs->items[i].state == STUB_WAITING)
            stubs_schedule(stubs, &stubs->items[i]);
        if (stubs->items[i].state != STUB_REMOVED)
            stubs->items[kept++] = stubs->items[i];
    }
    stubs->count = kept;
    resize(stubs, kept + kept / 2 + ROOM_LEAST);
}

void stubs_remove(struct stubs *stubs, struct stub *stub)
{
    if (has_ordered_key(stub))
        leave_key(stubs, stub);
    stub->state = STUB_REMOVED;
    stubs->live--;
    if (stubs->count - stubs->live > stubs->live / 2 + ROOM_LEAST)
        compact(stubs);
}

void stubs_done(struct stubs *stubs)
{
    free(stubs->items);
    heap_done(&stubs->by_due);
    map_clear(&stubs->keys, free);
    *stubs = (struct stubs){ 0 };
}

void stubs_replay(struct stubs *stubs, const struct delayed_name *name,
                  const struct kafka_record *record)
{
    struct stub *replaced = stubs_find(stubs, name->offset, name->fingerprint);
    if (replaced)
        stubs_remove(stubs, replaced);
    struct delayed_terms terms;
    if (!delayed_read_terms(record, &terms))
        return;
    AUTO_FREE struct kafka_record *origin = delayed_open(record);
    struct stub stub = stub_of(origin, name->fingerprint, &terms);
    stub.copy_offset = record->offset;
    stub.state = STUB_WAITING;
    stubs_add(stubs, &stub);
}

/* The heap keeps the item of a stub that no longer waits until that item is the first. */
struct stub *stubs_first(struct stubs *stubs)
{
    for (; stubs->by_due.count > 0; heap_pop(&stubs->by_due)) {
        const struct heap_item *first = &stubs->by_due.items[0];
        FOR_EACH_OF_ORIGIN(i, stubs, first->offset)
            if (stubs->items[i].due_ms == first->rank && stubs->items[i].state == STUB_WAITING)
                return &stubs->items[i];
    }
    return NULL;
}

int64_t stubs_last_due(const struct stubs *stubs, uint64_t key_hash)
{
    const struct ordered_key *key = map_get(&stubs->keys, bytes_of(&key_hash));
    return key ? key->last_due_ms : 0;
}
