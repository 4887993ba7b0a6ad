/* The timeouts ("patience") of calls that block on a cluster. No I/O happens here. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* The limit for a cluster that has never answered, as its address may be wrong. It is also the
 * default limit. */
#define KAFKA_PATIENCE_MS 6000
#define KAFKA_NO_LIMIT INT64_MAX
/* A wait that may outlast KAFKA_PATIENCE_MS is logged after this long, and then at intervals. */
#define KAFKA_NOTICE_AFTER_MS 3000
#define KAFKA_NOTICE_INTERVAL_MS 60000

/* Shared by all clients that are opened with it, and must outlive them. */
struct kafka_patience {
    /* For each call, once the cluster has answered. Any thread may change it at any time. */
    _Atomic int64_t limit_ms;
    /* May be NULL. Asked between tries, and ends a wait that has lasted KAFKA_PATIENCE_MS. */
    bool (*is_interrupted)(void);
    atomic_bool has_connected; /* The clients set it. */
};

/* The limit that holds now. `patience` may be NULL, which stands for the default. */
int64_t kafka_patience_limit(const struct kafka_patience *patience);

/* One call's wait. */
struct kafka_wait {
    int64_t began_ms;
    int64_t outage_ms; /* When a try last failed as it does in an outage. */
    int64_t notice_ms; /* When the wait is next logged. */
};

enum wait_step {
    WAIT_TRY_AGAIN,
    WAIT_LOG_AND_TRY_AGAIN,
    WAIT_GIVE_UP,
};

struct kafka_wait kafka_wait_begin(int64_t now_ms);
/* Decides after a failed try. A failure that is no outage, such as an unknown topic, may only be
 * metadata that has not spread yet, and never gets more than KAFKA_PATIENCE_MS. */
enum wait_step kafka_wait_decide(struct kafka_wait *wait, int64_t limit_ms, bool is_outage,
                                 int64_t now_ms);
