/* What kafka_group.c and kafka_fetching.c share. */
#pragma once

#include "shared/kafka/member.h"
#include "tests/sim/kafka.h"

#define SEATS (5 * PARTITIONS_MOST)

/* A partition, as the coordinator sees it. */
struct seat {
    struct log *log;
    const struct seat *carrier; /* The seat that this one goes with, or NULL. */
    struct kafka_member *owner, *heir;
};

/* The same partition, as one member sees it. */
struct view {
    struct follower follower;
    struct kafka_member *member;
    bool is_subscribed, is_assigned, is_paused, has_told_end;
    int64_t fetch_offset;
    int64_t polled_offset; /* After the last record that was polled. */
    struct kafka_range range;
    int64_t stored, of_group, own_commit; /* Each is -1 if there is none. */
};

struct kafka_member {
    struct link in_group;
    struct process *process;
    struct descriptor *descriptor;
    struct view views[SEATS];
    struct list queue;
    bool is_fetching, was_interrupted, is_leaving, is_expelled;
    int64_t heard_us;
    int generation; /* The last for which it had an assignment. */

    bool has_change, has_seen_change;
    struct kafka_change change;
    struct kafka_partition changing[SEATS];
};

/* The partitions that the group reads. A member's views have the same indexes. */
extern struct seat seats[SEATS];
extern int seat_count;
int seat_of(const char *topic, int32_t partition);

/* Makes the member fetch whenever the topic grows. */
void member_follow(struct kafka_member *member, struct cluster_topic *topic);
void member_fetch_soon(struct kafka_member *member);
/* Drops what was fetched and not polled. An offset of -1 is the oldest. */
void member_move_to(struct kafka_member *member, int seat, int64_t offset);
