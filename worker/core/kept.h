/* The records that earlier owners of a partition are still running, as Redis tells of them.
 *
 * A worker that gives a partition up in good order keeps each record that is running, and publishes
 * its result. For each it writes up to three fields into the partition's hash:
 *
 *   OFFSET:FINGERPRINT:kept   when its lease on the record ends, and at last the word `finished`
 *   key:OFFSET:HASH:kept      when its lease on the record's Kafka key ends
 *   tried:OFFSET:FINGERPRINT  how many attempts have failed, if it leaves the record unfinished
 *
 * The new owner holds a kept record back, and with it the later records of its key. It also holds
 * back the earlier records of a leased key, which it may have to run again. Redis leaves out the
 * leases that have ended.
 *
 * The copy of a delayed request has the offset that handover_name_copy() gives it, which says
 * nothing of its turn. So a copy waits for any lease on its key, and all records for a copy's.
 *
 * Each element of a `for_each` list has fields of its own, with #INDEX after FINGERPRINT or HASH.
 * One more field tells how far such a list has come:
 *
 *   tried:OFFSET:FINGERPRINT#all   the word `finished`, and {"version", "list", "count", "next",
 *                                  "left"}. The elements before `next` are finished, unless `left`
 *                                  has them, as [index, attempts]. */
#pragma once

#include "shared/base/map.h"
#include "shared/record/kafka_record.h"

#define KEPT_FINISHED "finished"
/* In place of the index of an element. */
#define WHOLE_RECORD SIZE_MAX

/* Zeroed, nothing is kept. */
struct kept {
    struct map fields; /* The values, by name; but a key's newest offset, by its hash. */
    int64_t end;       /* No field tells of this offset, or of a later one. */
    struct map leased_keys, keys_of_copies; /* Sets of hashes: all, and those that copies lease. */
    bool is_unknown;                        /* Redis has not answered, so any key may be leased. */
};

enum kept_field {
    KEPT_RECORD,
    KEPT_KEY,
    KEPT_TRIED,
};

struct kept_state {
    bool is_finished;
    bool must_wait;
    int64_t attempts;
};

/* The caller frees these names. */
char *kept_name(enum kept_field field, const struct kafka_record *record, size_t element);
char *kept_name_progress(const struct kafka_record *record);
/* Takes a field of the partition's hash. Gives false unless it is one of the three. */
bool kept_add(struct kept *kept, const char *name, const char *value);
struct kept_state kept_consult(const struct kept *kept, const struct kafka_record *record);
/* An element waits only for itself, as its parent has had its turn at the key. */
struct kept_state kept_consult_element(const struct kept *kept, const struct kafka_record *record,
                                       size_t element);
/* Forgets the leases on keys that have ended, going by the `present` fields. Takes from those. */
void kept_refresh(struct kept *kept, struct kept *present);
void kept_done(struct kept *kept);
