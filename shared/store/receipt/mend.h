/* A mend restores the receipts that a Redis has lost, from the audit trail. Workers do it by
 * themselves, and `receipt rebuild` and `receipt reset` do it for an operator. Everything here
 * blocks.
 *
 * The steps are mend_begin(), mend_restore() and mend_finish(), and always mend_done(). A mend may
 * end at any instant: until the last step, no guarded run starts, and the next mend begins afresh.
 */
#pragma once

#include "shared/audit/verify.h"
#include "shared/policy/policy.h"
#include "shared/store/receipt/bookmark.h"

struct kafka_reader;

/* The caller sets the first group of fields, and zeroes the rest. */
struct mend {
    struct epoch_homes homes;
    const char *who; /* Names the mender on the epoch topic. */
    bool is_operator;
    /* Is called often. It may fail, to end the mend. `total` is 0 while there is nothing to count.
     */
    int (*on_progress)(struct mend *mend, const char *what, size_t done, size_t total,
                       struct error *err);

    struct mend_lease lease;
    bool has_lease;
    struct epoch_log log;
    struct token notice;
    struct epoch replaced, next;
    struct kafka_reader *trail; /* Its noted ends become the bookmark. */
};

struct mend_terms {
    struct verifier *verifier; /* A new one. */
    const struct policies *policies;
    int64_t lifetime_ms;
    int64_t run_lease_ms;
    bool is_forced; /* Uses a trail that may lack starts. */
};

/* Takes the lease, and waits until no worker starts runs on any other Redis. Returns 1, or 0 if
 * somebody else mends it or it no longer has the epoch `seen`. */
int mend_begin(struct mend *mend, const struct epoch *seen, struct error *err);
/* Restores what the trail knows and Redis lacks. An operator's mend reads the whole trail, and a
 * worker's what follows the bookmark. Adds what it found to the audit `event`. */
int mend_restore(struct mend *mend, const struct mend_terms *terms, struct json *event,
                 struct error *err);
/* Adds the epochs to that event. */
void mend_describe(const struct mend *mend, struct json *event);
/* Gives Kafka and then Redis the next epoch, which lets guarded runs go on. */
int mend_finish(struct mend *mend, struct error *err);
/* `trouble` is why it has failed, for other workers to log, or "". */
void mend_done(struct mend *mend, const char *trouble);
