/* A worker's membership of the consumer group. Only these files share the struct:
 *
 *   group.c      polls, and ties the others to the loop
 *   fetching.c   takes what the partitions deliver, and starts and stops their fetching
 *   refetch.c    fetches parked records again
 *   delayed.c    reads the copies of delayed requests, and keeps their time
 *   recheck.c    goes back in a log that has changed
 *   progress.c   tells Kafka and Redis how far each partition has come
 *   rebalance.c  takes partitions, and gives them up
 *   subscription.c  adds and drops topics after a reload
 *   keeping.c    lets running records finish after their partition has moved
 *   departure.c  leaves the group while the runs go on
 */
#pragma once

#include "shared/kafka/member.h"
#include "shared/kafka/picker.h"
#include "worker/core/drain.h"
#include "worker/core/refill.h"
#include "worker/kafka/group.h"
#include "worker/kafka/search.h"
#include "worker/loop/pool.h"
#include "worker/redis/journal.h"

/* How long Redis may take to confirm that a record is kept. Its partition waits for that. */
#define KEEPING_PATIENCE_MS 2000

enum rebalance {
    REBALANCE_NONE,
    REBALANCE_LOCATING,   /* Asking Kafka for the offsets of new partitions. */
    REBALANCE_INHERITING, /* Asking Redis what their last owners left. */
    REBALANCE_DRAINING,   /* Waiting for the runs of revoked partitions. */
};

struct fetching {
    struct list resting; /* Partitions with nothing new, while others have a backlog. */
    int64_t watched_ms, woken_ms, thinned_ms;
};

struct refetch {
    struct pool *pool;
    struct kafka_picker *picker; /* NULL while it is not needed. The pool's thread uses it. */
    struct list busy;            /* The partition that `pick` is for. */
    struct kafka_pick pick;
    int64_t *places; /* NULL unless `pick` is of copies: then the place of each in the ledger. */
    struct error error;
    struct chore chore;
    struct task end, retry, idle;
    bool is_under_way;
};

struct delayed {
    struct list
        stopped;        /* Partitions that have delivered a record before their copies were read. */
    struct map found;   /* Empty unless a reading is under way. Its thread fills the values in. */
    struct error error; /* Of the last reading. */
    int64_t retry_ms;   /* 0 unless that has failed. */
    atomic_bool is_abandoned;
    struct chore chore;
    struct task begin, end, alarm;
    bool is_reading;

    /* Each reading asks for the topic's settings, until they are found to be sound. */
    struct {
        bool is_sound, deletes; /* The reading's thread sets these. */
        bool is_due;            /* The next reading begins even if no partition needs it. */
        int64_t retry_ms;
        struct task timer;
    } settings;
};

struct recheck {
    struct list doubtful; /* Partitions that wait for a search. */
    struct list searched; /* Partitions in the search that is under way. */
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
    struct task advance;
};

struct keeping {
    struct map by_ticket;               /* The kept records that have not ended. */
    struct list unconfirmed, confirmed; /* By whether Redis knows how they stand. */
    struct task look, looked;
};

struct subscription {
    struct strings topics; /* As librdkafka was last told. */
    struct task review;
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
    struct refetch refetch;
    struct delayed delayed;
    struct recheck recheck;
    struct progress progress;
    struct keeping keeping;
    struct departure departure;
    struct subscription subscription;

    enum rebalance rebalance;
    struct chore locate;
    struct error locate_error;
    struct task located;
    struct drain revoke;
    struct task revoke_due;

    bool has_joined, is_leaving;
    struct task *on_progress; /* NULL until group_drain() sets it. */
};

#define FOR_EACH_PARTITION(each, group)                                                            \
    LIST_FOR_EACH(each, &(group)->engine->window.all, struct partition, in_all)

/* The first and the end offset of a partition, as its last fetch has told. */
struct kafka_range group_range(const struct group *group, const struct partition *partition);

/* Owns `record`. False if its partition has stopped; fetching_review() should then run soon. */
bool fetching_take(struct group *group, struct kafka_record *record, bool is_end);
/* Pauses, resumes or seeks each of `partitions`, as its state requires. */
void fetching_review(struct group *group, struct partition **partitions, size_t count);
/* Looks for signs that fetching was interrupted. Call it before each poll. Gives true about twice a
 * second, when it has looked at every partition. */
bool fetching_watch(struct group *group);
/* Makes every partition check its log, and read again from its next offset. */
void fetching_restart(struct group *group);
/* Resumes a partition that is being given up, as a pause would outlive the assignment. */
void fetching_release(struct group *group, struct partition *partition);

int refetch_init(struct group *group, struct error *err);
void refetch_done(struct group *group);
/* Begins to fetch the records that the window wants, unless a fetch is under way. */
void refetch_review(struct group *group);

void delayed_init(struct group *group);
void delayed_done(struct group *group);
/* Call it when a partition is taken, or has changed. */
void delayed_review(struct group *group, struct partition *partition);
/* Call it before `record` is offered. If it gives false, it has set the partition aside. */
bool delayed_make_way(struct group *group, struct partition *partition,
                      const struct kafka_record *record);
/* Takes over the offsets of a refill of copies. The caller frees the places. */
struct kafka_pick delayed_plan_pick(const struct group *group, const struct partition *partition,
                                    const struct refill *refill, int64_t **ret_places);
/* Gives false while a copy is missing, so that another fetch would be in vain. */
bool delayed_take_pick(struct partition *partition, const struct kafka_pick *pick,
                       const int64_t *places);

void recheck_init(struct group *group);
void recheck_done(struct group *group);
/* Sets a partition aside until a search has shown whether, and from where on, its log differs. */
void recheck_begin(struct group *group, struct partition *partition, bool has_changed);

void progress_init(struct group *group);
void progress_done(struct group *group);
/* Call it when a partition's commit offset or its notes may have changed. */
void progress_review(struct group *group, struct partition *partition);
/* Stores a partition's commit offset at once, and writes its position to Redis. */
void progress_flush(struct group *group, struct partition *partition);
/* The same, for a partition that has gone back in a log that changed. */
void progress_rewind(struct group *group, struct partition *partition);
/* Repeats what Kafka or Redis may have missed. Call it about twice a second. */
void progress_repeat(struct group *group);
/* Skips the offsets before `offset`, which have no record. Audits those that retention deleted. */
void progress_skip_to(struct group *group, struct partition *partition, int64_t offset);
/* Audits that Kafka has deleted these records, although they are unfinished. */
void progress_audit_gap(struct group *group, const struct partition *partition, int64_t first,
                        int64_t last);
/* Whether a partition has come further than Kafka has confirmed. */
bool progress_is_unconfirmed(const struct group *group, const struct partition *partition);
/* How many partitions have come further than Kafka has confirmed. */
size_t progress_unconfirmed(const struct group *group);

void subscription_init(struct group *group, const struct strings *topics);
void subscription_done(struct group *group);

void rebalance_init(struct group *group);
/* Begins a pending rebalance, or takes the one that is under way as far as it can go. */
void rebalance_advance(struct group *group);

void keeping_init(struct group *group);
void keeping_done(struct group *group);
/* Gives a partition up, and keeps the records that are running. */
void keeping_detach(struct group *group, struct partition *partition);
/* Renews the leases of all kept records now. */
void keeping_renew(struct group *group);
/* Leaves the kept records that are still unfinished to their partitions' owners. */
void keeping_end(struct group *group);
/* Call it when a partition has tickets that an earlier owner is still running. */
void keeping_await(struct group *group);
