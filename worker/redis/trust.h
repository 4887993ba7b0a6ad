/* Whether a Redis holds every receipt that it was given, and making it so if it does not.
 * Everything here blocks, and one thread at a time uses it. */
#pragma once

#include "shared/crypto/key.h"
#include "shared/policy/policy.h"
#include "shared/store/receipt/bookmark.h"

struct trust;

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

enum trust_level {
    TRUST_SOUND,
    TRUST_UNKNOWN, /* Kafka is out of reach, or refuses. */
    TRUST_NEEDS_MEND,
    TRUST_UNFIT, /* Out of reach, or only an operator can help. */
};

/* The caller sets the first group of fields, and zeroes the rest. */
struct trust_inquiry {
    bool has_doubt;       /* Redis has refused a claim or a start. */
    bool has_reconnected; /* The receipts' connection may lead to another server than before. */
    struct epoch epoch_seen;
    int64_t starts_seen; /* In that epoch. */

    enum trust_level level;
    struct error cause;     /* Unless it is sound. */
    struct epoch epoch;     /* If it is sound: its epoch, */
    int64_t start_count;    /* its count of starts, */
    int64_t valid_until_ms; /* and for how long runs may start on it. */
    struct json *event;     /* The audit event of a mend that has succeeded. The caller frees it. */
};

struct trust *trust_new(const struct trust_options *options, int64_t lease_ms, int64_t lifetime_ms);
void trust_free(struct trust *trust);
/* Any thread may call it. A mend that is under way ends soon. */
void trust_interrupt(struct trust *trust);

/* Call it every second. It also moves the bookmark, and objects if another Redis would take over.
 */
void trust_check(struct trust *trust, struct trust_inquiry *inquiry);
/* After TRUST_NEEDS_MEND. Does nothing while another worker mends. */
void trust_mend(struct trust *trust, struct trust_inquiry *inquiry);

/* What the fleet's epochs and a Redis's bookmark say of that Redis. No I/O happens here. */
enum trust_level trust_judge(const struct epoch_log *log, const struct epoch *in_redis,
                             const struct bookmark_state *bookmark, const char *label,
                             struct error *ret_cause);
