/* A worker's place in the consumer group, for the files that keep it:
 *
 *   group.c      polls, and ties the others to the loop
 *   fetching.c   takes what the partitions deliver, and starts and stops their fetching
 *   recheck.c    goes back in a log that has changed
 *   progress.c   tells Kafka and Redis how far each partition has come
 *   rebalance.c  takes partitions, and gives them up
 *   departure.c  hands all partitions over while their runs go on
 */
#pragma once

#include "shared/kafka/member.h"
#include "worker/core/drain.h"
#include "worker/kafka/group.h"
#include "worker/kafka/search.h"
#include "worker/loop/pool.h"
#include "worker/redis/journal.h"

enum rebalance {
    REBALANCE_NONE,
    REBALANCE_LOCATING,
    REBALANCE_INHERITING,
    REBALANCE_DRAINING,
};

struct fetching {
    struct list resting; /* Partitions with nothing new, while others have a backlog. */
    int64_t watched_ms, woken_ms, thinned_ms;
};

struct recheck {
    struct list doubtful; /* Partitions that wait for a search. */
    struct list searched; /* Those of the search that is under way. */
    struct task begin, end;
    struct chore chore;
    char *topic; /* NULL unless a search is under way. */
    struct search *searches;
    size_t count;
    struct error error;
};

struct progress {
    struct task note, store;
    struct list gaps; /* Audit events that Kafka has yet to acknowledge. */
    int64_t noted_ms, refreshed_ms;
};

struct departure {
    bool has_begun;
    struct drain drain;
    struct task advance, renew, look, looked;
};

struct group {
    struct engine *engine;
    struct kafka_member *member;
    const struct kafka_options *kafka;
    const struct origins *origins;
    struct watch wake;
    struct task poll;
    struct task review;

    struct fetching fetching;
    struct recheck recheck;
    struct progress progress;
    struct departure departure;

    enum rebalance rebalance;
    struct chore locate;
    struct error locate_error;
    struct task located;
    struct drain revoke;
    struct task revoke_due;

    bool has_joined, is_leaving;
    struct task *on_progress; /* Of whoever drains it. */
};

struct kafka_range group_range(const struct group *group, const struct partition *partition);

/* Owns `record`. Gives false if its partition has stopped, which fetching_review() should soon see.
 */
bool fetching_take(struct group *group, struct kafka_record *record, bool is_end);
/* Pauses and resumes those of `partitions` for which that is due. */
void fetching_review(struct group *group, struct partition **partitions, size_t count);
/* Looks for signs that fetching was interrupted. Call it before each poll. Gives true about twice a
 * second, when it has looked at every partition. */
bool fetching_watch(struct group *group);
/* Has every partition checked, and read from its next offset again. */
void fetching_restart(struct group *group);
/* For a partition that is given up, as a pause would outlive the assignment. */
void fetching_release(struct group *group, struct partition *partition);

void recheck_init(struct group *group);
void recheck_done(struct group *group);
/* Sets a partition aside until a search has shown whether, and from where on, its log differs. */
void recheck_begin(struct group *group, struct partition *partition, bool has_changed);

void progress_init(struct group *group);
void progress_done(struct group *group);
/* Call it when a partition's commit offset or its notes may have changed. */
void progress_review(struct group *group, struct partition *partition);
/* Stores its commit offset at once, and writes its position. */
void progress_flush(struct group *group, struct partition *partition);
/* The same, for a partition that has gone back in a log that changed. */
void progress_rewind(struct group *group, struct partition *partition);
/* Repeats what Kafka or Redis may have missed. Call it about twice a second. */
void progress_repeat(struct group *group);
/* Passes the offsets before `offset`, which have no record, and audits those that had one. */
void progress_skip_to(struct group *group, struct partition *partition, int64_t offset);
/* How many partitions have come further than Kafka has confirmed. */
size_t progress_unconfirmed(const struct group *group);

void rebalance_init(struct group *group);
/* Begins one that waits, or takes the one that is under way as far as it can go. */
void rebalance_advance(struct group *group);

void departure_init(struct group *group);
void departure_done(struct group *group);
/* Gives a partition up, and keeps the records that are running. */
void departure_detach(struct group *group, struct partition *partition);
/* Leaves the kept records that are still unfinished to their partitions' owners. */
void departure_end(struct group *group);
/* Call it for a partition that has tickets which an earlier owner has kept. */
void departure_await(struct group *group);
