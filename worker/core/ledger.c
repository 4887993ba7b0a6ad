#include "worker/core/ledger.h"

#include <stdlib.h>

#include "shared/base/memory.h"
#include "worker/core/fingerprint.h"

#define ROOM_LEAST 32
#define KEY_BITS_LEAST 5

_Static_assert(sizeof(struct ledger_entry) <= 32, "docs/limits.md states the size of an entry");

/* Nothing is ever deleted from the table. An end whose chain is over goes at the next rebuild. */
struct key_end {
    uint64_t hash; /* 0 in a free place. */
    int64_t offset;
};

static int compare_offset(const void *offset, const void *entry)
{
    int64_t wanted = *(const int64_t *)offset;
    int64_t found = ((const struct ledger_entry *)entry)->offset;
    return (wanted > found) - (wanted < found);
}

/* Also finds a finished entry that is still there. */
static struct ledger_entry *search(const struct ledger *ledger, int64_t offset)
{
    if (ledger->count == 0)
        return NULL;
    /* The newest entries seldom have a hole between them. */
    struct ledger_entry *last = &ledger->entries[ledger->count - 1];
    uint64_t back = (uint64_t)(last->offset - offset);
    if (back < ledger->count && (last - back)->offset == offset)
        return last - back;
    return bsearch(&offset, ledger->entries, ledger->count, sizeof *last, compare_offset);
}

struct ledger_entry *ledger_find(const struct ledger *ledger, int64_t offset)
{
    struct ledger_entry *entry = search(ledger, offset);
    return entry && !entry->is_finished ? entry : NULL;
}

struct ledger_entry *ledger_next(const struct ledger *ledger, const struct ledger_entry *entry)
{
    for (size_t i = entry ? (size_t)(entry - ledger->entries) + 1 : ledger->first;
         i < ledger->count; i++)
        if (!ledger->entries[i].is_finished)
            return &ledger->entries[i];
    return NULL;
}

/* Keys. An entry that leaves its key while it is blocked stays in the chain, as a link. */

static bool is_in_chain(const struct ledger_entry *entry)
{
    return entry && (entry->holds_key || entry->is_blocked);
}

static size_t key_room(const struct ledger *ledger)
{
    return ledger->key_ends ? (size_t)1 << ledger->key_bits : 0;
}

static struct key_end *place_of(const struct ledger *ledger, uint64_t hash)
{
    size_t at = (size_t)(hash * (ledger->seed | 1) >> (64 - ledger->key_bits));
    while (ledger->key_ends[at].hash != 0 && ledger->key_ends[at].hash != hash)
        at = (at + 1) % key_room(ledger);
    return &ledger->key_ends[at];
}

static void rebuild_keys(struct ledger *ledger)
{
    AUTO_FREE struct key_end *old = ledger->key_ends;
    size_t count = 0;
    for (size_t i = 0; i < key_room(ledger); i++)
        if (old[i].hash != 0 && is_in_chain(search(ledger, old[i].offset)))
            old[count++] = old[i];

    for (ledger->key_bits = KEY_BITS_LEAST; (size_t)1 << ledger->key_bits < 2 * count;)
        ledger->key_bits++;
    ledger->key_ends = memory_zeroed((size_t)1 << ledger->key_bits, sizeof *old);
    ledger->key_count = count;
    for (size_t i = 0; i < count; i++)
        *place_of(ledger, old[i].hash) = old[i];
}

static void join_key(struct ledger *ledger, struct ledger_entry *entry, struct slice key)
{
    if (ledger->key_count >= key_room(ledger) / 4 * 3)
        rebuild_keys(ledger);
    uint64_t hash = short_hash(key);
    struct key_end *end = place_of(ledger, hash);
    struct ledger_entry *ahead = end->hash != 0 ? search(ledger, end->offset) : NULL;
    ledger->key_count += end->hash == 0;
    *end = (struct key_end){ hash, entry->offset };
    entry->holds_key = true;
    if (is_in_chain(ahead)) {
        ahead->next_of_key = entry->offset;
        entry->is_blocked = true;
    }
}

bool ledger_has_key(const struct ledger *ledger, struct slice key)
{
    const struct key_end *end = ledger->key_ends ? place_of(ledger, short_hash(key)) : NULL;
    return end && end->hash != 0 && is_in_chain(search(ledger, end->offset));
}

static struct ledger_entry *next_link(const struct ledger *ledger, const struct ledger_entry *entry)
{
    return entry->next_of_key != 0 ? search(ledger, entry->next_of_key) : NULL;
}

struct ledger_entry *ledger_follower(const struct ledger *ledger, const struct ledger_entry *entry)
{
    struct ledger_entry *next = is_in_chain(entry) ? next_link(ledger, entry) : NULL;
    while (next && !next->holds_key)
        next = next_link(ledger, next);
    return next;
}

struct ledger_entry *ledger_release_key(struct ledger *ledger, struct ledger_entry *entry)
{
    bool was_first = entry->holds_key && !entry->is_blocked;
    entry->holds_key = false;
    if (!was_first)
        return NULL;
    for (struct ledger_entry *next = entry; (next = next_link(ledger, next));) {
        next->is_blocked = false;
        if (next->holds_key)
            return next;
    }
    return NULL;
}

/* Entries. */

static void resize(struct ledger *ledger, size_t room)
{
    ledger->entries = memory_resize(ledger->entries, room, sizeof *ledger->entries);
    ledger->room = room;
}

struct ledger_entry *ledger_add(struct ledger *ledger, int64_t offset, struct slice key)
{
    if (ledger->count == ledger->room)
        resize(ledger, 2 * ledger->room + ROOM_LEAST);
    struct ledger_entry *entry = &ledger->entries[ledger->count++];
    *entry = (struct ledger_entry){ .offset = offset, .wait = WAIT_NOTHING };
    ledger->unfinished++;
    ledger->waiting[WAIT_NOTHING]++;
    if (key.size > 0)
        join_key(ledger, entry, key);
    return entry;
}

void ledger_set_wait(struct ledger *ledger, struct ledger_entry *entry, enum wait wait)
{
    ledger->waiting[entry->wait]--;
    ledger->waiting[wait]++;
    entry->wait = (uint8_t)wait;
}

/* Drops the finished entries. Those that are only links go too, once the chains pass them by. */
static void compact(struct ledger *ledger)
{
    LEDGER_FOR_EACH(entry, ledger)
    {
        struct ledger_entry *next = is_in_chain(entry) ? next_link(ledger, entry) : NULL;
        while (next && next->is_finished && next->next_of_key != 0)
            next = next_link(ledger, next);
        entry->next_of_key = next ? next->offset : 0;
    }
    size_t kept = 0;
    for (size_t i = 0; i < ledger->count; i++) {
        const struct ledger_entry *entry = &ledger->entries[i];
        bool ends_chain = entry->is_blocked && entry->next_of_key == 0;
        if (!entry->is_finished || ends_chain)
            ledger->entries[kept++] = *entry;
    }
    ledger->first = 0;
    ledger->count = kept;
    ledger->leftovers = kept - ledger->unfinished;
    if (kept + ROOM_LEAST < ledger->room / 4) {
        resize(ledger, 2 * kept + ROOM_LEAST);
        rebuild_keys(ledger);
    }
}

void ledger_finish(struct ledger *ledger, struct ledger_entry *entry)
{
    entry->is_finished = true;
    entry->has_ticket = false;
    ledger->unfinished--;
    ledger->waiting[entry->wait]--;
    size_t newly_finished = ledger->count - ledger->unfinished - ledger->leftovers;
    if (newly_finished > ledger->count / 4 + ROOM_LEAST)
        compact(ledger);
    while (ledger->first < ledger->count && ledger->entries[ledger->first].is_finished)
        ledger->first++;
}

void ledger_done(struct ledger *ledger)
{
    free(ledger->entries);
    free(ledger->key_ends);
    *ledger = (struct ledger){ 0 };
}
