/* An operator's two ways out when Redis has lost receipts and the workers cannot mend it by
 * themselves. Each ends by giving Redis a new epoch, which lets guarded runs go on, and gives the
 * audit event that records it. Both block. */
#pragma once

#include "producer/client/audit/verification.h"
#include "shared/policy/policy.h"

struct rebuild_options {
    const char *reason; /* May be NULL. */
    struct verification_options verification;
    const struct policies *policies;
    bool is_forced; /* Uses a trail that may lack starts. */
    /* Gives how long the restored receipts last, which may depend on the topics' retention. */
    int (*find_lifetime)(const struct fleet *fleet, const struct kafka_options *kafka,
                         const struct policies *policies, int64_t *ret_ms, struct error *err);
};

/* Restores the lost receipts from the verified audit trail. */
int recovery_rebuild(const struct fleet *fleet, const struct rebuild_options *options,
                     struct json **ret_event, struct error *err);
/* Accepts the loss. */
int recovery_reset(const struct fleet *fleet, const char *reason, struct json **ret_event,
                   struct error *err);
