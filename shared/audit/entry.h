/* One record of a trail, as far as its chain cares. No I/O happens here. */
#pragma once

#include "shared/crypto/digest.h"

/* In an export the partition is -1, and the offset is the line's number. */
struct place {
    int32_t partition;
    int64_t offset;
};

struct audit_entry {
    struct slice bytes;
    struct place place;
    struct digest digest;
    struct token chain;
    int64_t seq;
    struct digest prev; /* "" for none. */
    char event[32];     /* "" for a longer name. */
};

/* Borrows `bytes`. Of a record in our own layout it reads only the start, as the rest is the
 * digest's to vouch for. Fails with ERR_MALFORMED. */
int audit_entry_read(struct slice bytes, struct place place, struct audit_entry *entry,
                     struct error *err);
bool audit_entry_is(const struct audit_entry *entry, const char *event);
/* The copy owns its bytes, and free() releases both. */
struct audit_entry *audit_entry_copy(const struct audit_entry *entry);

/* Adds "place" for people, and "partition" and "offset", or "line". NULL gives a "place" of null.
 */
void place_describe(const struct place *place, struct json *object);

/* The `time` of a parsed record, or INT64_MIN if it has none. */
int64_t record_time_ms(const struct json *record);
