/* Checks whether a Redis holds every receipt that it was given, and mends it from the audit trail
 * if it does not. Everything here blocks, and only one thread at a time may use it. */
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
    int64_t starts_seen; /* The highest count of starts seen in `epoch_seen`. */

    enum trust_level level;
    struct error cause;     /* Set unless the level is TRUST_SOUND. */
    struct epoch epoch;     /* For a sound Redis: its epoch, */
    int64_t start_count;    /* its count of starts, */
    int64_t valid_until_ms; /* and until when runs may start on it. */
    struct json *event;     /* The audit event of a mend that has succeeded. The caller frees it. */
};

struct trust *trust_new(const struct trust_options *options, int64_t lease_ms);
void trust_free(struct trust *trust);
/* Makes a mend that is under way end soon. Any thread may call it. */
void trust_interrupt(struct trust *trust);

/* Call it every second. It also moves the bookmark, and objects to a takeover by another Redis. */
void trust_check(struct trust *trust, struct trust_inquiry *inquiry);
/* Call it after TRUST_NEEDS_MEND. Does nothing while another worker mends. `policies` name
 * the topics that hold results, and `lifetime_ms` is that of a receipt. */
void trust_mend(struct trust *trust, const struct policies *policies, int64_t lifetime_ms,
                struct trust_inquiry *inquiry);

/* Judges a Redis by the fleet's epochs and its own bookmark. No I/O happens here. */
enum trust_level trust_judge(const struct epoch_log *log, const struct epoch *in_redis,
                             const struct bookmark_state *bookmark, const char *label,
                             struct error *ret_cause);
