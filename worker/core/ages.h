/* Roughly when each record of a partition was sent, for records whose bytes are gone.
 *
 * A mark gives the timestamp of all records from its offset to the next mark's. New marks are a
 * second apart. Older marks are thinned out, so the error is a small part of a record's age. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define AGE_MARKS 256

/* Zeroed, it is empty. */
struct ages {
    struct age_mark *marks;
    size_t count;
};

/* `offset` is beyond all earlier ones. Nobody will ask about offsets below `oldest_offset`. */
void ages_add(struct ages *ages, int64_t offset, int64_t sent_ms, int64_t oldest_offset);
/* 0 if the record has no timestamp. */
int64_t ages_find_sent_ms(const struct ages *ages, int64_t offset);
void ages_done(struct ages *ages);
