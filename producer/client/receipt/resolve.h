/* An operator's decision about an ambiguous or failed operation. It blocks. */
#pragma once

#include "producer/client/receipt/output_check.h"

struct resolve_options {
    struct receipt_name name;
    /* Either an outcome, which is "succeeded" or "failed", or else a permit for one more start. */
    const char *outcome;
    bool permits;
    const char *output; /* A JSON object, for "succeeded". NULL stands for {}. */
    const char *reason;
    bool resends; /* Also sends the operation's request again. */
    struct contract_sources contracts;
};

/* Audits the decision, and stores it. Gives the receipt as it then is, even when the call fails
 * afterwards because the request cannot be resent. */
int receipt_resolve(const struct fleet *fleet, const struct resolve_options *options,
                    struct json **ret_receipt, struct error *err);
