/* How the copies of delayed requests come back into their partition when they are due.
 *
 * A copy enters the ledger as if it had been appended to the partition at its due time: before the
 * first record with a later timestamp, or once all that the log held at that time has been read.
 * From then on it is an entry like any other, whose record is fetched from the delayed topic. It
 * has a place beyond COPY_PLACES for an offset, and so no part in the commit offset or the notes.
 *
 * A copy that keeps its order, as those of a bound topic do, enters by the clock alone, and waits
 * only for other such copies. delay.c keeps the later records of its key from overtaking it. */
#pragma once

#include "worker/core/cancels.h"
#include "worker/core/stubs.h"

/* Of one partition. */
#define DELAYED_REQUESTS_MAX 100000

struct partition;
struct ticket;

enum copies_state {
    COPIES_UNREAD,   /* The partition takes no record yet, as a copy may have to go first. */
    COPIES_KNOWN,    /* `stubs` has them all, and more may be written. */
    COPIES_UNUSABLE, /* The delayed topic is missing or forbidden, so requests wait in place. */
};

/* Part of a partition. Zeroed, nothing is known. */
struct copies {
    enum copies_state state;
    struct stubs stubs;
    /* The origins whose copies Kafka may have written, although it reported a failure. */
    struct map unconfirmed;
    bool has_missing;   /* Some stub `is_missing`, so the delayed topic has to be read again. */
    bool is_being_read; /* For the adapter. */
    bool go_next;       /* For refill.c: copies and other records take turns to be fetched. */

    struct map entered; /* The origins of the ledger's copies, by their places. */
    struct map by_key;  /* A list of those of each key, by due time; but none that keep order. */
    int64_t places_used;
    int64_t passed_ms; /* The ledger may have records that go after a copy which is due by then. */
    struct {
        int64_t unix_ms; /* 0 unless a copy waits for the partition to be read up to `offset`. */
        int64_t offset;
    } log_end;
    size_t swept; /* The edition of the cancellations that all stubs were checked against. */
};

void copies_done(struct copies *copies);

/* Takes over the stubs that a reading of the delayed topic has found. After the first reading,
 * they only tell where the missing copies are now. */
void due_learn(struct partition *partition, struct stubs *found);
/* Enters the copies that go before `record`, which is offered next. */
void due_make_way(struct partition *partition, const struct kafka_record *record, int64_t unix_ms);
/* Enters the copies that no unread record goes before. `log_end` is the present end of the
 * partition's log, or -1 if that is unknown. Gives the next due time, or INT64_MAX. */
int64_t due_advance(struct partition *partition, int64_t log_end, int64_t unix_ms);
/* Whether a copy that is due by `due_ms` may still wait for that key. A delayed record that has the
 * key then has to be copied too, even if it is due, or it would overtake that copy. */
bool due_has_earlier(struct partition *partition, uint64_t key_hash, int64_t due_ms);
/* Call it once the stub's copy is written, while its origin still holds its key. */
void due_take_written(struct partition *partition, struct stub *stub);
/* Enters, ahead of their time and without their keys, the copies that may be cancelled. */
void due_inspect(struct partition *partition, struct cancels *cancels);

/* The rest is about a copy that is in the ledger at `place`. */

struct stub *due_stub(const struct partition *partition, int64_t place);
/* Takes what was fetched from the copy's offset, or NULL if nothing was there. */
void due_take_copy(struct partition *partition, int64_t place, const struct kafka_record *copy,
                   int64_t now_us);
/* Call it when the entry is finished. That ends the stub too, unless it was scheduled again. */
void due_leave(struct partition *partition, int64_t place);
