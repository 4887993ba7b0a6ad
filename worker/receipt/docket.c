#include "worker/receipt/docket.h"

#include <inttypes.h>
#include <stdlib.h>

#define COMMON_KEYS 3
#define KEYS_PER_CALL 2
/* Room for the few starts and results that usually leave together. */
#define USUAL_BYTES (8 * KIB)

static const char *const action_names[] = {
    "peek", "claim", "reclaim", "start", "renew", "complete", "defer", "release", "forsake",
};

/* The script parts it at the spaces. */
static char *spell_commit(const struct commit *commit)
{
    const struct workspace *head = commit->head;
    return string_format("%s %" PRId64 " %" PRId64 " %" PRId64 " %s", commit->owner, head->revision,
                         head->bytes, head->entries, head->listing.text);
}

void docket_add(struct docket *docket, const char *key, const struct receipt_request *request,
                int64_t lease_ms)
{
    AUTO_FREE char *commit = request->commit.key ? spell_commit(&request->commit) : NULL;
    const struct digits lease = text_of_integer(lease_ms);
    const struct digits attempt = text_of_integer(request->attempt);
    const struct slice words[DOCKET_WORDS_PER_CALL] = {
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
    if (docket->count == 0)
        buffer_reserve(&docket->bytes, USUAL_BYTES);
    for (size_t i = 0; i < ARRAY_LENGTH(words); i++) {
        buffer_add_slice(&docket->bytes, words[i]);
        docket->sizes[docket->count][i] = words[i].size;
    }
    docket->count++;
}

bool docket_is_full(const struct docket *docket)
{
    return docket->count == DOCKET_CALLS_MAX || docket->bytes.size >= DOCKET_FULL_BYTES;
}

size_t docket_spell(struct docket *docket, const struct docket_terms *terms,
                    struct slice ret_command[static DOCKET_COMMAND_WORDS])
{
    docket->key_count = text_of_integer((int64_t)(COMMON_KEYS + docket->count * KEYS_PER_CALL));
    docket->lifetime = text_of_integer(terms->lifetime_ms);
    docket->starts_seen = text_of_integer(terms->starts_seen);

    struct slice *key = ret_command;
    *key++ = slice_of("EVALSHA");
    *key++ = terms->script;
    *key++ = slice_of(docket->key_count.text);
    *key++ = slice_of(terms->epoch_key);
    *key++ = slice_of(terms->evictions_key);
    *key++ = slice_of(terms->bookmark_key);

    struct slice *argument = key + docket->count * KEYS_PER_CALL;
    *argument++ = slice_of(terms->epoch);
    *argument++ = slice_of(terms->minds_eviction ? "1" : "0");
    *argument++ = slice_of(docket->lifetime.text);
    *argument++ = slice_of(docket->starts_seen.text);

    const char *bytes = docket->bytes.data;
    for (size_t call = 0; call < docket->count; call++) {
        for (size_t i = 0; i < DOCKET_WORDS_PER_CALL; i++) {
            struct slice *word = i < KEYS_PER_CALL ? key++ : argument++;
            *word = (struct slice){ bytes, docket->sizes[call][i] };
            bytes += word->size;
        }
    }
    return (size_t)(argument - ret_command);
}

void docket_done(struct docket *docket)
{
    buffer_done(&docket->bytes);
    docket->count = 0;
}
