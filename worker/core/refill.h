/* Which parked records are fetched again, and what becomes of them when they are back.
 *
 * A record is wanted when its turn has come. A fetch reads whole batches, so each refill also takes
 * the next records of the keys that are running, as far as the budget has room to keep them. */
#pragma once

#include "worker/core/window.h"

struct refill {
    int64_t *offsets; /* In order. The caller frees them. */
    size_t count;
    size_t byte_limit; /* Fetch no more than this, but at least one record. */
    bool is_of_copies; /* `offsets` has the places of copies, which due.h finds and takes. */
};

/* Gives the partition whose turn it is, or NULL. It is put into `busy`, which it leaves if it stops
 * being active. Otherwise refill_end() has to follow. */
struct partition *refill_begin(struct window *window, struct list *busy, struct refill *ret_refill);
/* NULL unless the entry at `offset` has a ticket that lacks its record. */
struct ticket *refill_find_wanted(const struct partition *partition, int64_t offset);
/* Takes over `record`. Gives false if it is not the one that its offset had before. */
bool refill_take(struct partition *partition, struct kafka_record *record, int64_t now_us);
/* Finishes a wanted record that Kafka no longer has. */
void refill_give_up(struct partition *partition, int64_t offset);
void refill_end(struct partition *partition);
