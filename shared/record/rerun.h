/* The copy that `runfleet rerun` writes to the deferred topic. Its trailer tells the worker which
 * outcome to run again. A sender cannot forge that, as a record's own headers come before the
 * trailer. No I/O happens here. */
#pragma once

#include "shared/record/kafka_record.h"

/* A rerun's HEADER_REDRIVE is this, and the digest of the result that the rerun replaces. */
#define RERUN_PREFIX "rerun:"

struct rerun {
    /* How often the operation had started. The worker reopens the receipt only while the receipt
     * has this very count, so copies for the same outcome cause one start between them. 0 reopens
     * nothing. */
    int64_t starts;
    bool ignores_deadline;
};

/* Like deferred_copy(). The caller frees the copy. */
struct kafka_record *rerun_copy(const struct kafka_record *original, const char *topic,
                                const char *run_id, const char *result_digest, struct rerun rerun);
/* `copy` must come from the deferred topic. Gives zeros unless a rerun wrote it. */
struct rerun rerun_read(const struct kafka_record *copy);
