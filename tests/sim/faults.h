/* What goes wrong, and when. */
#pragma once

#include "tests/sim/process.h"
#include "tests/sim/reloads.h"

/* Races have narrow windows, which a fault at a random time would seldom hit. So a fault may lie in
 * wait for one of these, and then strike the worker that has come to it. */
enum moment {
    MOMENT_NONE,
    MOMENT_RUN_STARTS,
    MOMENT_RUN_ENDS,
    MOMENT_FILES_STORED, /* The commit of a workspace comes next. */
    MOMENT_REPORT_COMES, /* Of a delivery to Kafka. */
    MOMENT_REBALANCE,
    MOMENT_EPOCH_WRITTEN, /* The first or the last step of a mend. */
    MOMENT_TICK_STEP,     /* A worker sends a tick, or the state of a schedule. */
    MOMENT_COUNT,
};

enum fault_kind {
    FAULT_CRASH,
    FAULT_FREEZE,
    FAULT_DRAIN,         /* SIGTERM. */
    FAULT_HURRIED_DRAIN, /* The same, and a second one after the duration. */
    FAULT_REBALANCE,
    FAULT_KAFKA_AWAY,
    FAULT_KAFKA_LATE,
    FAULT_KAFKA_LOSES,  /* Deliveries fail, some of them after they were written. */
    FAULT_TOPIC_STALLS, /* One topic takes no records. */
    FAULT_COMMITS_REFUSED,
    FAULT_LOG_CUT,
    FAULT_REDIS_AWAY,
    FAULT_REDIS_LATE,
    FAULT_REDIS_LOSES,    /* Replies are lost. */
    FAULT_REDIS_RESTART,  /* With all its data, after the duration. */
    FAULT_REDIS_ROLLBACK, /* After the duration, Redis restarts with the data from before it. */
    FAULT_REDIS_FAILOVER, /* The same, but a replica takes over at once. */
    FAULT_REDIS_EMPTIED,
    FAULT_DISK_FULL,
    FAULT_REVOKE,
    FAULT_PAUSE,  /* An operator pauses a topic for the duration. */
    FAULT_RELOAD, /* SIGHUP. */
    FAULT_KIND_COUNT,
};

struct fault {
    enum fault_kind kind;
    int64_t at_us, duration_us;
    bool hits_all; /* An outage cuts off all workers, and otherwise one. */
    int worker;    /* Which one, counted round the workers that there are. */

    const struct job *target; /* If set, it hits this job's worker, partition or record. */
    const char *topic;        /* That stalls, or is paused. */
    enum edit edit;           /* For a reload. */

    enum moment awaits; /* For some seconds from `at_us` on. Then it strikes anyway. */

    struct link link;
    struct process *victim;
    struct redis_snapshot *snapshot;
};

void fault_plan(struct fault fault);
/* Plans faults of a few kinds, most of them just after a job is sent. */
void faults_choose(void);
/* The models call it. */
void faults_notice(enum moment moment, struct process *process);
/* When the last fault is over. */
int64_t faults_end_us(void);
