/* How long receipts last: as long as their requests could be delivered again. */
#pragma once

#include "shared/kafka/options.h"
#include "shared/policy/policy.h"

/* Blocks while it asks Kafka. Warns if --receipt-days is too short, or cannot be checked. */
int receipt_lifetime(const struct settings *settings, const struct kafka_options *kafka,
                     const struct policies *policies, int64_t *ret_ms, struct error *err);
