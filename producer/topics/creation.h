/* What to ask of a cluster for a new topic, and what to ask next when it refuses. No I/O happens
 * here.
 *
 * The number of brokers is found by trying, because metadata lists only those that are up: a
 * cluster of three still gives three replicas while one broker is down. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "shared/record/topics.h"

enum creation_refusal {
    REFUSED_REPLICAS, /* The cluster has fewer brokers. */
    REFUSED_BY_POLICY,
    REFUSED_OTHERWISE,
};

/* What a topic can do without, and then leaves to the brokers' defaults. */
enum concession {
    WITHOUT_RECORD_BYTES = 1,
    WITHOUT_MIN_IN_SYNC = 2,
    WITHOUT_REPLICAS = 4,
};

struct creation {
    int32_t replicas;
    bool are_replicas_given; /* By the user, so that no other number will do. */
    bool has_record_bytes;
    unsigned concessions;
};

/* `replicas` is 0 unless the user has given it. */
struct creation creation_begin(int32_t replicas, bool has_record_bytes);
/* Changes it to the next thing to try, giving up as little as it can. False if nothing is left. */
bool creation_next(struct creation *creation, enum creation_refusal refusal);

/* Half of the replicas, rounded up: two of three, so that one broker may be down. */
int32_t creation_min_in_sync(const struct creation *creation);
