/* What the audit trail says of each operation, and the receipt that follows from it. Chains come in
 * any order, and some events twice. It keeps some 2 KB for each operation. No I/O happens here. */
#pragma once

#include "shared/audit/verify.h"
#include "shared/base/map.h"

/* Zeroed, it is empty. */
struct histories {
    struct map by_operation;
    /* An event is skipped once it is older than both this and its worker's lifetime for receipts.
     */
    int64_t lifetime_ms, now_ms;
    int64_t unproven_starts, unproven_resolutions;
};

/* Fits verifier_set_witness(). A start counts even if no good seal covers it, as believing one can
 * only stop a run. Every other event needs a good seal. */
void histories_take(const struct audit_entry *entry, bool is_evidence, void *context);
void histories_done(struct histories *histories);

/* Gives an array of receipts, and forgets their operations: all, or only those that have ended in a
 * run's own verdict. What the trail says of one of those later makes a receipt of its own.
 *
 * An operation that never started has none. A receipt is {"operation_key", "state", "starts",
 * "run_id", "request_hash", "updated_ms", "expires_ms", "about"}, and may have:
 *
 *   result           if it is completed
 *   result_digest, finished_ms, workspace
 *                    of the original result, for which `result` stands in
 *   overrules        an operator's decision, which replaces a stored failure
 *   claim            the only owner that may have started it
 *   may_be_running   it is ambiguous only for want of a verdict so far
 */
struct json *histories_conclude(struct histories *histories, bool only_ended);
