/* Writing receipts that were lost, under the lease to mend. A completed receipt first gets a result
 * that is made from the trail, and later the original result if the results topic still has it.
 * Everything here blocks. Writes are batched, and only restorer_flush() confirms the last. */
#pragma once

#include "shared/base/list.h"
#include "shared/base/map.h"
#include "shared/store/receipt/bookmark.h"

/* The caller sets the first group of fields, and zeroes the rest. */
struct restorer {
    const struct epoch_homes *homes;
    const struct mend_lease *lease;
    int64_t run_lease_ms; /* How long the owner of a start without a verdict may take to show up. */
    int64_t checks_results_since_ms; /* Later results must have a receipt. */

    /* Receipts by what the trail says of them; those that Redis lacked; and those that it still
     * lacks an output of. */
    int64_t completed, ambiguous, permitted, restored, without_output;
    int64_t results_wanted_since_ms; /* 0 if no receipt lacks its original result. */
    int64_t results_without_receipt;

    char *script_sha;
    struct list unconfirmed;
    struct map workspaces; /* Those that the log has named. */
};

/* Owns `receipt`, which histories_conclude() gave. */
int restorer_add_receipt(struct restorer *restorer, struct json *receipt, struct error *err);
/* Takes any record of a results topic. */
int restorer_add_result(struct restorer *restorer, const struct kafka_record *record,
                        struct error *err);
int restorer_flush(struct restorer *restorer, struct error *err);
void restorer_done(struct restorer *restorer);
