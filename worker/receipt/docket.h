/* Calls that go to receipt.lua as one command, and so share what it looks up about Redis itself.
 * No I/O happens here. */
#pragma once

#include "shared/base/text.h"
#include "worker/receipt/receipts.h"

/* Enough for the claims that share a seal. Each may be answered with a whole result. */
#define DOCKET_CALLS_MAX 64
#define DOCKET_FULL_BYTES (256 * KIB)
#define DOCKET_WORDS_PER_CALL 10
#define DOCKET_COMMAND_WORDS (10 + DOCKET_CALLS_MAX * DOCKET_WORDS_PER_CALL)
/* The answer, the number of starts, and the result. */
#define DOCKET_ITEMS_PER_ANSWER 3

/* Zeroed, it is empty. */
struct docket {
    struct buffer bytes;
    size_t sizes[DOCKET_CALLS_MAX][DOCKET_WORDS_PER_CALL];
    size_t count;
    struct digits key_count, lifetime, starts_seen;
};

/* What its calls have in common. */
struct docket_terms {
    struct slice script;
    const char *epoch_key, *evictions_key, *bookmark_key;
    const char *epoch;
    bool minds_eviction;
    int64_t lifetime_ms;
    int64_t starts_seen;
};

/* Copies the request, which is about the receipt in `key`. The docket is not full. */
void docket_add(struct docket *docket, const char *key, const struct receipt_request *request,
                int64_t lease_ms);
bool docket_is_full(const struct docket *docket);
/* Gives the number of words. They borrow from the docket and the terms. */
size_t docket_spell(struct docket *docket, const struct docket_terms *terms,
                    struct slice ret_command[static DOCKET_COMMAND_WORDS]);
/* Leaves it empty. */
void docket_done(struct docket *docket);
