/* A fleet's receipts, in Redis. receipt.lua describes their fields. */
#pragma once

#include "worker/core/generation.h"
#include "worker/core/ports.h"
#include "worker/redis/trust.h"

struct receipts_options {
    struct trust_options trust;
    struct sink *sink;                    /* For the audit event of a mend. */
    struct generation *const *generation; /* Where the current one is, for a mend. */
    int64_t lease_ms;
    int64_t lifetime_ms; /* Until a reload changes that of struct receipts. */
    int64_t replicas;    /* How many replicas must have a start before it counts. */
};

/* Blocks until Redis and Kafka answer. Later it reconnects by itself. */
int receipts_open_redis(struct loop *loop, const struct receipts_options *options,
                        struct receipts **ret_receipts, struct error *err);
