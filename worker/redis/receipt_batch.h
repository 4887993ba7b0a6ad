/* A batch of calls that go to receipt.lua as one command, and so share the script's checks of Redis
 * itself. No I/O happens here. */
#pragma once

#include "shared/base/text.h"
#include "shared/store/workspace.h"
#include "worker/redis/receipts.h"

/* Limits the size of a reply, as each call may be answered with a whole result. */
#define RECEIPT_BATCH_CALLS_MAX 64
#define RECEIPT_BATCH_FULL_BYTES (256 * KIB)
#define RECEIPT_BATCH_WORDS_PER_CALL 10
#define RECEIPT_BATCH_COMMAND_WORDS (10 + RECEIPT_BATCH_CALLS_MAX * RECEIPT_BATCH_WORDS_PER_CALL)
/* The answer, the number of starts, and the result. */
#define RECEIPT_BATCH_ITEMS_PER_ANSWER 3

/* Zeroed, it is empty. */
struct receipt_batch {
    struct buffer bytes;
    size_t sizes[RECEIPT_BATCH_CALLS_MAX][RECEIPT_BATCH_WORDS_PER_CALL];
    size_t count;
    struct digits key_count, lifetime, starts_seen;
};

/* What all calls of a batch have in common. */
struct receipt_batch_terms {
    struct slice script;
    const char *epoch_key, *evictions_key, *bookmark_key;
    const char *epoch;
    bool minds_eviction;
    int64_t lifetime_ms;
    int64_t starts_seen;
};

/* Copies a request about the receipt in `key`. The batch must not be full. */
void receipt_batch_add(struct receipt_batch *batch, const char *key,
                       const struct receipt_request *request, int64_t lease_ms);
bool receipt_batch_is_full(const struct receipt_batch *batch);
/* Writes the command, and gives its number of words. They borrow from the batch and the terms. */
size_t receipt_batch_command(struct receipt_batch *batch, const struct receipt_batch_terms *terms,
                             struct slice ret_command[static RECEIPT_BATCH_COMMAND_WORDS]);
/* Empties the batch. */
void receipt_batch_done(struct receipt_batch *batch);
