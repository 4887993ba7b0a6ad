/* A member of a consumer group. One thread uses it, except where it says otherwise.
 *
 * A rebalance stands still until its owner has answered: first kafka_member_change() shows what is
 * to be assigned or revoked, then kafka_member_settle() lets it happen. No record comes between. */
#pragma once

#include "shared/kafka/options.h"

/* What librdkafka may have fetched that has not been polled. One fetch may go beyond it. */
#define MEMBER_QUEUE_BYTES (8 * MIB)
/* A partition whose fetch has failed rests for this long, and its range is unknown meanwhile. */
#define MEMBER_BACKOFF_MS 1000

struct kafka_member;

struct kafka_partition {
    const char *topic;
    int32_t partition;
    int64_t offset;    /* Where reading starts, or -1 for the oldest record. */
    int64_t committed; /* Once located: the group's offset, or -1 if it has none. */
};

enum change_kind {
    CHANGE_ASSIGN,
    CHANGE_REVOKE,
    CHANGE_LOSE
};

struct kafka_change {
    enum change_kind kind;
    struct kafka_partition *partitions;
    size_t count;
};

/* Blocks until the cluster answers, and fails unless all of `topics` exist. */
int kafka_member_open(const struct kafka_options *options, const char *group,
                      const struct strings *topics, struct kafka_member **ret_member,
                      struct error *err);

/* Call it before the first poll. Partition p of `topic` then comes and goes with partition
 * `carriers[p]` of the first of the member's topics. The group's assignor balances by the number of
 * partitions, so it must not know of those that are nearly always empty. `carriers` must outlive
 * the member. Blocks, and fails unless `topic` has `count` partitions or more. */
int kafka_member_add_companion(struct kafka_member *member, const char *topic,
                               const int32_t *carriers, int32_t count, struct error *err);

/* Commits what is stored and leaves the group. Waits `timeout_ms` for that; if it returns
 * false, librdkafka is stuck and the process should end without waiting for it. */
bool kafka_member_close(struct kafka_member *member, int timeout_ms);

/* Readable when there is something to poll. */
int kafka_member_fd(const struct kafka_member *member);
void kafka_member_clear_fd(struct kafka_member *member);

/* Gives a record for the caller to free(), or NULL if there is none now. With `ret_is_end` it has
 * no content, and says that its partition ends at its offset, or has an open transaction from
 * there. Never blocks. Call it every second or so even when idle, or the group expels the member.
 * An error is final. A missing ACL is an error only until the first record has come, or the topics
 * have been replaced. */
int kafka_member_poll(struct kafka_member *member, struct kafka_record **ret_record,
                      bool *ret_is_end, struct error *err);
/* Whether a connection has broken, or a fetch has been held up, since the last call. If so, that
 * shows here before any record does that was fetched later. */
bool kafka_member_was_interrupted(struct kafka_member *member);

/* Replaces the member's topics, through a rebalance. The first topic must stay the same. Does not
 * block. */
int kafka_member_subscribe(struct kafka_member *member, const struct strings *topics,
                           struct error *err);
/* Gives up all partitions, through a rebalance, and leaves the group. Does not block. */
void kafka_member_unsubscribe(struct kafka_member *member);

/* The rebalance that waits, or NULL. */
struct kafka_change *kafka_member_change(struct kafka_member *member);
/* Fills in the offsets of an assignment. Blocks, so another thread may call it. */
int kafka_member_locate(struct kafka_member *member, struct error *err);
void kafka_member_settle(struct kafka_member *member);

/* Everything before `offset` is finished. A timer commits it. */
void kafka_member_store(struct kafka_member *member, const char *topic, int32_t partition,
                        int64_t offset);
/* The timer commits only offsets beyond this member's last commit, even if the group has lost that,
 * as it does with a deleted topic. */
bool kafka_member_timer_skips(const struct kafka_member *member, const char *topic,
                              int32_t partition, int64_t offset);
/* Commits any offset, unless a rebalance is under way. It does not block, and
 * kafka_member_committed() shows whether it has worked. */
void kafka_member_commit(struct kafka_member *member, const char *topic, int32_t partition,
                         int64_t offset);
/* Only pause what runs and resume what is paused: old librdkafka rewinds on a needless resume. */
void kafka_member_pause(struct kafka_member *member, const struct kafka_partition *partitions,
                        size_t count);
/* A seek must follow, or a broker's thread may sleep on for a second. */
void kafka_member_resume(struct kafka_member *member, const struct kafka_partition *partitions,
                         size_t count);
/* Drops what was fetched and not polled, and forgets what was stored and not committed. */
void kafka_member_seek(struct kafka_member *member, const struct kafka_partition *partitions,
                       size_t count);
/* The last offset that Kafka has confirmed, or -1. */
int64_t kafka_member_committed(const struct kafka_member *member, const char *topic,
                               int32_t partition);
/* What the partition held at its last fetch. Both are -1 before the first, or if it failed. */
struct kafka_range kafka_member_range(struct kafka_member *member, const char *topic,
                                      int32_t partition);
