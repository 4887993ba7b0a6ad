#include "worker/redis/receipt_batch.h"

#include <inttypes.h>
#include <stdlib.h>

#define COMMON_KEYS 3
#define KEYS_PER_CALL 2
/* Room for the few starts and results that usually leave together. */
#define USUAL_BYTES (8 * KIB)

static const char *const action_names[] = {
    "peek", "claim", "reclaim", "start", "renew", "complete", "defer", "release", "forsake",
};

/* The script splits this text at its spaces. */
static char *format_commit(const struct commit *commit)
{
    const struct workspace *head = commit->head;
    return string_format("%s %" PRId64 " %" PRId64 " %" PRId64 " %s", commit->owner, head->revision,
                         head->bytes, head->entries, head->listing.text);
}

void receipt_batch_add(struct receipt_batch *batch, const char *key,
                       const struct receipt_request *request, int64_t lease_ms)
{
    AUTO_FREE char *commit = request->commit.key ? format_commit(&request->commit) : NULL;
    const struct digits lease = text_of_integer(lease_ms);
    const struct digits attempt =
        text_of_integer(request->reopens > 0 ? request->reopens : request->attempt);
    const struct slice words[RECEIPT_BATCH_WORDS_PER_CALL] = {
        slice_of(key),
        slice_of(commit ? request->commit.key : key),
        slice_of(action_names[request->action]),
        slice_of(request->request_hash),
        slice_of(request->owner),
        slice_of(request->run_id),
        slice_of(lease.text),
        slice_of(attempt.text),
        request->payload,
        slice_of(commit),
    };
    if (batch->count == 0)
        buffer_reserve(&batch->bytes, USUAL_BYTES);
    for (size_t i = 0; i < ARRAY_LENGTH(words); i++) {
        buffer_add_slice(&batch->bytes, words[i]);
        batch->sizes[batch->count][i] = words[i].size;
    }
    batch->count++;
}

bool receipt_batch_is_full(const struct receipt_batch *batch)
{
    return batch->count == RECEIPT_BATCH_CALLS_MAX || batch->bytes.size >= RECEIPT_BATCH_FULL_BYTES;
}

size_t receipt_batch_command(struct receipt_batch *batch, const struct receipt_batch_terms *terms,
                             struct slice ret_command[static RECEIPT_BATCH_COMMAND_WORDS])
{
    batch->key_count = text_of_integer((int64_t)(COMMON_KEYS + batch->count * KEYS_PER_CALL));
    batch->lifetime = text_of_integer(terms->lifetime_ms);
    batch->starts_seen = text_of_integer(terms->starts_seen);

    struct slice *key = ret_command;
    *key++ = slice_of("EVALSHA");
    *key++ = terms->script;
    *key++ = slice_of(batch->key_count.text);
    *key++ = slice_of(terms->epoch_key);
    *key++ = slice_of(terms->evictions_key);
    *key++ = slice_of(terms->bookmark_key);

    struct slice *argument = key + batch->count * KEYS_PER_CALL;
    *argument++ = slice_of(terms->epoch);
    *argument++ = slice_of(terms->minds_eviction ? "1" : "0");
    *argument++ = slice_of(batch->lifetime.text);
    *argument++ = slice_of(batch->starts_seen.text);

    const char *bytes = batch->bytes.data;
    for (size_t call = 0; call < batch->count; call++) {
        for (size_t i = 0; i < RECEIPT_BATCH_WORDS_PER_CALL; i++) {
            struct slice *word = i < KEYS_PER_CALL ? key++ : argument++;
            *word = (struct slice){ bytes, batch->sizes[call][i] };
            bytes += word->size;
        }
    }
    return (size_t)(argument - ret_command);
}

void receipt_batch_done(struct receipt_batch *batch)
{
    buffer_done(&batch->bytes);
    batch->count = 0;
}
