/* What a worker keeps in memory of one partition's delayed requests: a small stub for each copy on
 * the delayed topic. Stubs are found by their origins, and handed out by their due times. */
#pragma once

#include "shared/base/map.h"
#include "shared/record/delayed.h"
#include "worker/core/heap.h"

enum stub_state {
    STUB_WRITING,   /* Kafka has yet to acknowledge the copy. */
    STUB_WAITING,   /* For its time. */
    STUB_INSPECTED, /* It is in the ledger before its time, because it may be cancelled. */
    STUB_ENTERED,   /* It is in the ledger, and ends with its result. */
    STUB_REMOVED,
};

/* stubs_add() and stubs_remove() move stubs, so keep `origin` and `fingerprint`, not a pointer. */
struct stub {
    int64_t origin; /* The offset of the record that the copy stands for. */
    uint64_t fingerprint;
    int64_t copy_offset;
    int64_t due_ms;
    uint64_t key_hash; /* 0 without a key. */
    uint32_t run_hash;
    uint8_t state;    /* An enum stub_state. */
    bool keeps_order; /* As in struct delayed_terms. */
    bool is_missing;  /* Its copy was not at `copy_offset`. */
};

/* Zeroed, it is empty. Others may read the first group of fields. */
struct stubs {
    size_t live;
    struct stub *items; /* In order of origin. Some are STUB_REMOVED. */
    size_t count;

    size_t room;
    struct heap by_due;
    struct map keys; /* Of the stubs that keep their order, by `key_hash`. */
};

struct stub stub_of(const struct kafka_record *origin, uint64_t fingerprint,
                    const struct delayed_terms *terms);

/* No stub has that origin and fingerprint yet. */
void stubs_add(struct stubs *stubs, const struct stub *stub);
/* NULL if there is none. */
struct stub *stubs_find(const struct stubs *stubs, int64_t origin, uint64_t fingerprint);
bool stubs_have_origin(const struct stubs *stubs, int64_t origin);
void stubs_remove(struct stubs *stubs, struct stub *stub);
void stubs_done(struct stubs *stubs);

/* Applies a copy or a tombstone that names one of this partition's records. Each is taken in the
 * order of the delayed topic. */
void stubs_replay(struct stubs *stubs, const struct delayed_name *name,
                  const struct kafka_record *record);

/* Makes it STUB_WAITING. */
void stubs_schedule(struct stubs *stubs, struct stub *stub);
/* Of the stubs that are STUB_WAITING, the one that is due first; or NULL. Among those that are due
 * together, it is the one whose origin came first. */
struct stub *stubs_first(struct stubs *stubs);
/* The latest due time among the stubs of that key which keep their order; 0 if there is none. */
int64_t stubs_last_due(const struct stubs *stubs, uint64_t key_hash);
