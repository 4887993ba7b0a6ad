/* What a workspace or an uploaded folder holds, without the content: a file's note is the digest
 * that names its blob. Stored, it is the line "runfleet-listing-1", and then its entries in byte
 * order of their paths. No I/O happens here, and every error is ERR_MALFORMED. */
#pragma once

#include "shared/base/buffer.h"
#include "shared/files/entry.h"

#define LISTING_BYTES_MAX (32 * MIB)

/* Zeroed, it is empty. */
struct listing {
    struct entry *entries;
    size_t count;
    int64_t bytes; /* Of its files together. */
    size_t stored_bytes;
};

#define AUTO_LISTING DONE(listing_done)

/* Copies an entry. Fails past ENTRIES_MAX or LISTING_BYTES_MAX. */
int listing_add(struct listing *listing, const struct entry *entry, struct error *err);
/* Puts the entries in order. Fails unless each has a path of its own, and lies in a folder of the
 * listing; so none lies behind a link. */
int listing_seal(struct listing *listing, struct error *err);
void listing_done(struct listing *listing);

/* These take a sealed listing. */
const struct entry *listing_find(const struct listing *listing, const char *path);
/* All that lies beneath `folder` stands together: gives the first, and how many there are. */
const struct entry *listing_beneath(const struct listing *listing, const char *folder,
                                    size_t *ret_count);
struct buffer listing_write(const struct listing *listing);

/* Gives a sealed listing. Any bytes are safe. */
int listing_read(struct slice bytes, struct listing *listing, struct error *err);
