/* Compares the audit trail with the requests that the workers have committed, and with their
 * results. It changes nothing, and blocks. */
#pragma once

#include "producer/client/audit/verification.h"
#include "shared/policy/policy.h"

struct reconcile_options {
    struct verification_options verification;
    const struct policies *policies; /* Their topics are checked. */
    row_handler *on_finding;         /* Takes each finding, as verdict_index.h describes them. */
    void *context;
};

/* Gives {"reconciled", "verified", "requests", "results", "verdicts", "delayed", "findings",
 * "unchecked_topics"}, and the sentence of verification_verdict(). The caller frees both. */
int audit_reconcile(const struct fleet *fleet, const struct reconcile_options *options,
                    struct json **ret_summary, char **ret_verdict, struct error *err);
