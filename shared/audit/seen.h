/* The digests of a chain's records so far, which tell a repeated record from a fork. All but
 * the newest go to a temporary file, 24 bytes each, or stay in memory if there can be none. */
#pragma once

#include "shared/crypto/digest.h"

/* The temporary file, which all chains share. Zeroed, it is empty. */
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

/* `seq` must rise from call to call, or repeat the last one to replace its digest. */
void seen_add(struct seen *seen, struct spill *spill, int64_t seq, const struct digest *digest);
enum seen_verdict seen_compare(const struct seen *seen, const struct spill *spill, int64_t seq,
                               const struct digest *digest);
void seen_done(struct seen *seen);
void spill_done(struct spill *spill);
