/* What the audit trail says of each operation, and the receipt that follows from it. Chains come in
 * any order, and some events twice. It keeps some 2 KB for each operation. No I/O happens here. */
#pragma once

#include "shared/audit/verify.h"
#include "shared/base/map.h"

/* Zeroed, it is empty. */
struct histories {
    struct map by_operation;
    /* An event is passed over once this, and its own worker's lifetime for receipts, have passed.
     */
    int64_t lifetime_ms, now_ms;
    /* A start counts even if no good seal covers it, as the trail is known to be damaged. */
    bool believes_any_start;
};

/* Fits verifier_set_witness(). */
void histories_take(const struct audit_entry *entry, bool is_evidence, void *context);
void histories_done(struct histories *histories);

/* One value of `by_operation`. */
struct history;

/* Gives NULL if the operation never started. Otherwise {"operation_key", "state", "starts",
 * "run_id", "request_hash", "updated_ms", "expires_ms", "about"}, and if it is completed, "result"
 * and the "result_digest" of the result that this stands in for. */
struct json *history_conclude(const struct history *history);
