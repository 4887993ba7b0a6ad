/* A partition's ledger: one small entry for each unfinished record, in order of offset.
 *
 * An entry is all that stays in memory of a record that is parked. The entries of one Kafka key
 * form a chain, and each but the first is blocked. Keys are told apart by a 64-bit hash, so a
 * collision can only make a record wait for longer than it has to. */
#pragma once

#include <stdint.h>

#include "shared/base/buffer.h"
#include "worker/core/step.h"

/* The due copy of a delayed request has no offset in the partition; see due.h. Its entry has a
 * place from here on instead, and so comes after those of all records. So has an element of a
 * `for_each` list; see fanout.h. */
#define COPY_PLACES (INT64_C(1) << 62)
#define NO_FOLLOWER (-1)

/* ledger_add() and ledger_finish() move entries, so keep an offset and not a pointer. */
struct ledger_entry {
    int64_t offset;
    int64_t next_of_key; /* An offset, or NO_FOLLOWER. */
    union {
        struct ticket *ticket;
        uint64_t fingerprint; /* Without a ticket. */
    };
    uint32_t run_hash;        /* Of its run id, or 0 if that is unknown. */
    uint8_t wait;             /* An enum wait. Set it through ledger_set_wait(). */
    uint8_t attempts, deaths; /* With `is_watched`: its `struct past`, while it has no ticket. */
    bool is_watched : 1;
    bool has_ticket : 1;
    bool is_parked : 1; /* It waits in a line, or for a time; see line.h. */
    bool is_blocked : 1;
    bool holds_key : 1;
    bool is_finished : 1;
    bool awaits_elements : 1; /* It is a parent; see fanout.h. */
    bool is_element : 1;
};

struct ledger_section {
    struct ledger_entry *entries;
    size_t first, count, room; /* All entries before `first` are finished. */
};

/* Zeroed, it is empty. Others may read the first group of fields, and set `seed` at the start. */
struct ledger {
    size_t unfinished;
    size_t waiting[WAIT_COUNT]; /* The unfinished entries, by what they wait for. */
    uint64_t seed;              /* Random, so that nobody can choose keys that crowd the table. */

    struct ledger_section records, copies;
    size_t leftovers;         /* Finished entries that the last compaction had to keep. */
    struct key_end *key_ends; /* A hash table of the last entry of each key. */
    size_t key_count;
    unsigned key_bits;
};

/* `offset` is beyond all earlier ones of its section. An empty `key` has no order. */
struct ledger_entry *ledger_add(struct ledger *ledger, int64_t offset, struct slice key);
/* The same with the short_hash() of a key, or with 0 for none. */
struct ledger_entry *ledger_add_hashed(struct ledger *ledger, int64_t offset, uint64_t key_hash);
/* The same, but the entry takes its turn right after the one at `ahead`, which holds that key. */
struct ledger_entry *ledger_add_behind(struct ledger *ledger, int64_t offset, uint64_t key_hash,
                                       int64_t ahead);
/* NULL unless that record is unfinished. */
struct ledger_entry *ledger_find(const struct ledger *ledger, int64_t offset);
/* The unfinished entry after `entry`, or the oldest for NULL. NULL at the end. */
struct ledger_entry *ledger_next(const struct ledger *ledger, const struct ledger_entry *entry);
/* The entry whose turn at the key comes after that of `entry`, or NULL. */
struct ledger_entry *ledger_follower(const struct ledger *ledger, const struct ledger_entry *entry);
/* Whether an entry holds that key, or waits for it. */
bool ledger_has_key(const struct ledger *ledger, struct slice key);

void ledger_set_wait(struct ledger *ledger, struct ledger_entry *entry, enum wait wait);
/* Takes the entry out of its key's order. Gives the entry that this unblocks, or NULL. */
struct ledger_entry *ledger_release_key(struct ledger *ledger, struct ledger_entry *entry);
/* The entry has released its key. */
void ledger_finish(struct ledger *ledger, struct ledger_entry *entry);
void ledger_done(struct ledger *ledger);

/* The body must not add or finish an entry. */
#define LEDGER_FOR_EACH(entry, ledger)                                                             \
    for (struct ledger_entry *entry = NULL; (entry = ledger_next(ledger, entry));)
