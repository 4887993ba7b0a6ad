/* Checks the output that an operator gives an operation against the contract of the unit that ran.
 */
#pragma once

#include "producer/client/receipt/receipt_client.h"

/* Where to look for a contract that Redis lacks. Every member is borrowed. */
struct contract_sources {
    const char *units_folder;    /* Is searched before the registry. May be NULL. */
    struct strings trusted_keys; /* Paths. With none, every publication counts. */
    const char *unit; /* ID@VERSION, for a receipt that does not name the version. May be NULL. */
};

/* `receipt` is as receipt_read() gives it. Blocks. Fails with ERR_USAGE if the output breaks the
 * contract, or if the contract cannot be found. */
int output_check(const struct fleet *fleet, const struct contract_sources *sources,
                 const struct receipt_client *receipts, const struct kafka_options *kafka,
                 const struct json *receipt, const struct json *output, struct error *err);
