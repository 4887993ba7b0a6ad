/* A worker's place in the consumer group. For group.c, which moves records and offsets, and for
 * rebalance.c, which takes partitions and gives them up. */
#pragma once

#include "shared/kafka/member.h"
#include "worker/intake/drain.h"
#include "worker/intake/group.h"

enum rebalance {
    REBALANCE_NONE,
    REBALANCE_LOCATING,
    REBALANCE_INHERITING,
    REBALANCE_DRAINING,
};

struct group {
    struct engine *engine;
    struct kafka_member *member;
    const struct json *origins;
    struct watch wake;
    struct task poll;
    struct task review;
    struct task note;

    enum rebalance rebalance;
    struct chore locate;
    struct error locate_error;
    struct task located;
    struct drain revoke;
    struct task revoke_due;

    bool has_joined, is_leaving;
    struct task *on_progress; /* Of whoever drains it. */
};

void group_store_offset(struct group *group, struct partition *partition);
void group_set_paused(struct group *group, struct partition *partition, bool paused);

void rebalance_init(struct group *group);
/* Begins one that waits, or takes the one that is under way as far as it can go. */
void rebalance_advance(struct group *group);
