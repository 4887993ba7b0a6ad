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
    const struct ledger_section *section =
        offset < COPY_PLACES ? &ledger->records : &ledger->copies;
    if (section->count == 0)
        return NULL;
    /* The newest entries seldom have a hole between them. */
    struct ledger_entry *last = &section->entries[section->count - 1];
    uint64_t back = (uint64_t)(last->offset - offset);
    if (back < section->count && (last - back)->offset == offset)
        return last - back;
    return bsearch(&offset, section->entries, section->count, sizeof *last, compare_offset);
}

struct ledger_entry *ledger_find(const struct ledger *ledger, int64_t offset)
{
    struct ledger_entry *entry = search(ledger, offset);
    return entry && !entry->is_finished ? entry : NULL;
}

static struct ledger_entry *next_in(const struct ledger_section *section,
                                    const struct ledger_entry *entry)
{
    for (size_t i = entry ? (size_t)(entry - section->entries) + 1 : section->first;
         i < section->count; i++)
        if (!section->entries[i].is_finished)
            return &section->entries[i];
    return NULL;
}

struct ledger_entry *ledger_next(const struct ledger *ledger, const struct ledger_entry *entry)
{
    if (entry && entry->offset >= COPY_PLACES)
        return next_in(&ledger->copies, entry);
    struct ledger_entry *next = next_in(&ledger->records, entry);
    return next ? next : next_in(&ledger->copies, NULL);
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

static void join_key(struct ledger *ledger, struct ledger_entry *entry, uint64_t hash)
{
    if (ledger->key_count >= key_room(ledger) / 4 * 3)
        rebuild_keys(ledger);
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
    return entry->next_of_key != NO_FOLLOWER ? search(ledger, entry->next_of_key) : NULL;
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

static struct ledger_section *section_of(struct ledger *ledger, int64_t offset)
{
    return offset < COPY_PLACES ? &ledger->records : &ledger->copies;
}

static void resize(struct ledger_section *section, size_t room)
{
    section->entries = memory_resize(section->entries, room, sizeof *section->entries);
    section->room = room;
}

struct ledger_entry *ledger_add_hashed(struct ledger *ledger, int64_t offset, uint64_t key_hash)
{
    struct ledger_section *section = section_of(ledger, offset);
    if (section->count == section->room)
        resize(section, 2 * section->room + ROOM_LEAST);
    struct ledger_entry *entry = &section->entries[section->count++];
    *entry = (struct ledger_entry){ offset, NO_FOLLOWER, .wait = WAIT_NOTHING };
    ledger->unfinished++;
    ledger->waiting[WAIT_NOTHING]++;
    if (key_hash != 0)
        join_key(ledger, entry, key_hash);
    return entry;
}

struct ledger_entry *ledger_add(struct ledger *ledger, int64_t offset, struct slice key)
{
    return ledger_add_hashed(ledger, offset, key.size > 0 ? short_hash(key) : 0);
}

struct ledger_entry *ledger_add_behind(struct ledger *ledger, int64_t offset, uint64_t key_hash,
                                       int64_t ahead)
{
    if (search(ledger, ahead)->next_of_key == NO_FOLLOWER)
        return ledger_add_hashed(ledger, offset, key_hash);
    struct ledger_entry *entry = ledger_add_hashed(ledger, offset, 0);
    struct ledger_entry *previous = search(ledger, ahead);
    entry->next_of_key = previous->next_of_key;
    entry->holds_key = entry->is_blocked = true;
    previous->next_of_key = offset;
    return entry;
}

void ledger_set_wait(struct ledger *ledger, struct ledger_entry *entry, enum wait wait)
{
    ledger->waiting[entry->wait]--;
    ledger->waiting[wait]++;
    entry->wait = (uint8_t)wait;
}

static size_t count_entries(const struct ledger *ledger)
{
    return ledger->records.count + ledger->copies.count;
}

static void skip_finished(struct ledger_section *section)
{
    while (section->first < section->count && section->entries[section->first].is_finished)
        section->first++;
}

/* Gives whether the section has given memory back. */
static bool drop_finished(struct ledger_section *section)
{
    size_t kept = 0;
    for (size_t i = 0; i < section->count; i++) {
        const struct ledger_entry *entry = &section->entries[i];
        bool ends_chain = entry->is_blocked && entry->next_of_key == NO_FOLLOWER;
        if (!entry->is_finished || ends_chain)
            section->entries[kept++] = *entry;
    }
    section->first = 0;
    section->count = kept;
    skip_finished(section);
    bool is_roomy = kept + ROOM_LEAST < section->room / 4;
    if (is_roomy)
        resize(section, 2 * kept + ROOM_LEAST);
    return is_roomy;
}

/* Drops the finished entries. Those that are only links go too, once the chains pass them by. */
static void compact(struct ledger *ledger)
{
    LEDGER_FOR_EACH(entry, ledger) {
        struct ledger_entry *next = is_in_chain(entry) ? next_link(ledger, entry) : NULL;
        while (next && next->is_finished && next->next_of_key != NO_FOLLOWER)
            next = next_link(ledger, next);
        entry->next_of_key = next ? next->offset : NO_FOLLOWER;
    }
    bool has_shrunk = drop_finished(&ledger->records);
    has_shrunk |= drop_finished(&ledger->copies);
    ledger->leftovers = count_entries(ledger) - ledger->unfinished;
    if (has_shrunk)
        rebuild_keys(ledger);
}

void ledger_finish(struct ledger *ledger, struct ledger_entry *entry)
{
    struct ledger_section *section = section_of(ledger, entry->offset);
    entry->is_finished = true;
    entry->has_ticket = false;
    ledger->unfinished--;
    ledger->waiting[entry->wait]--;
    skip_finished(section);
    size_t newly_finished = count_entries(ledger) - ledger->unfinished - ledger->leftovers;
    if (newly_finished > count_entries(ledger) / 4 + ROOM_LEAST)
        compact(ledger);
}

void ledger_done(struct ledger *ledger)
{
    free(ledger->records.entries);
    free(ledger->copies.entries);
    free(ledger->key_ends);
    *ledger = (struct ledger){ 0 };
}
