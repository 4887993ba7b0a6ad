/* Holds the output that an operator gives an operation against the contract of the unit that ran.
 */
#pragma once

#include "producer/client/receipt/receipt_client.h"
#include "shared/kafka/options.h"

/* A command that checks an output takes these, and --unit. */
#define OUTPUT_CHECK_SETTINGS SETTING_UNITS, SETTING_TRUST

/* Takes the contract from Redis, or else from --units or the registry. `receipt` is as
 * receipt_read() gives it. Blocks. Fails with ERR_USAGE if the output breaks the contract, or if
 * the contract cannot be found. */
int output_check(const struct settings *settings, const struct receipt_client *receipts,
                 const struct kafka_options *kafka, const struct json *receipt,
                 const struct json *output, struct error *err);
