/* The digests of the records that a chain has had, by which a repeat is told from a fork. All but
 * the newest go to a temporary file, 24 bytes each, or stay in memory if there can be none. */
#pragma once

#include "shared/crypto/digest.h"

/* What all chains share. Zeroed, it is empty. */
struct spill {
    bool is_open;
    int fd; /* -1 once it is open means memory. */
    int64_t size;
    struct buffer memory;
};

/* Zeroed, it is empty. */
struct seen {
    struct buffer newest;
    struct buffer blocks;
};

enum seen_verdict {
    SEEN_NEVER,
    SEEN_SAME,
    SEEN_OTHER
};

/* Numbers rise, but that the last may be given again, which replaces it. */
void seen_add(struct seen *seen, struct spill *spill, int64_t seq, const struct digest *digest);
enum seen_verdict seen_compare(const struct seen *seen, const struct spill *spill, int64_t seq,
                               const struct digest *digest);
void seen_done(struct seen *seen);
void spill_done(struct spill *spill);
