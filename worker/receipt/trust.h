/* Whether a Redis can be trusted to hold every receipt that it was given. Everything here blocks.
 */
#pragma once

#include "shared/crypto/key.h"
#include "shared/receipt/epoch.h"
#include "shared/unit/policy.h"

/* All of it is borrowed. */
struct trust_options {
    const struct redis_address *address;
    const struct kafka_options *kafka;
    const char *fleet;
    bool allows_eviction;
    const struct key *key;
    const struct policies *policies;
    const char *worker_name;
};

/* `epoch` is the last that was seen in Kafka, or "", and is brought up to date. Fails with
 * ERR_UNREACHABLE or ERR_SYSTEM if it cannot tell, and with ERR_MALFORMED if the answer is no. */
int trust_check(const struct trust_options *options, struct epoch *epoch, struct error *err);
/* Warns of settings under which a crash of Redis loses writes without a trace. */
void trust_review_durability(const struct redis_address *address);

/* The parts of those two that change nothing. The last returns 1, or 0 if Redis does not tell. */
int trust_compare_epochs(const struct epoch *in_kafka, const struct epoch *in_redis,
                         const char *label, struct error *err);
int trust_check_eviction(struct redis *redis, const char *label, struct error *err);
int trust_check_durability(struct redis *redis, const char *label, struct error *err);
