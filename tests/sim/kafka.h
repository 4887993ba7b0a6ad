/* The model of Kafka. Workers reach it through the functions of shared/kafka/, which the files
 * kafka_*.c define again. This header is the world's side of it. */
#pragma once

#include "shared/kafka/options.h"
#include "shared/record/kafka_record.h"
#include "tests/sim/process.h"

#define PARTITIONS_MOST 8
/* How often a client tries again while Kafka is out of reach. */
#define RETRY_US (100 * MILLISECONDS)

/* One partition. Retention takes nothing, so it starts at offset 0. */
struct log {
    struct cluster_topic *topic;
    int32_t number;
    struct kafka_record **records;
    int64_t end, room;
    int64_t committed;  /* The group's offset, or -1. */
    int64_t cut_us;     /* When its tail was last cut, or 0. */
    int64_t lost_us;    /* When a member last learnt that it had lost the partition, or 0. */
    int64_t moved_us;   /* When it last got an owner. */
    int64_t reused_end; /* Offsets before this one may have belonged to records that were cut. */
};

struct cluster_topic {
    struct link link;
    char *name;
    int32_t count;
    struct log logs[PARTITIONS_MOST];
    struct list followers;
    int64_t stalled_until_us; /* Until then, what workers send to it waits. */
};

/* Is told of each record that is added to a topic. */
struct follower {
    struct link link;
    void (*on_append)(struct follower *follower);
};

/* kafka_cluster.c */

struct cluster_topic *cluster_create(const char *name, int32_t partitions);
/* Fails the simulation if there is no such topic. */
struct cluster_topic *cluster_topic(const char *name);
/* Chooses the partition as a producer does, unless the record names one. Gives the log's copy. */
const struct kafka_record *cluster_append(const struct kafka_record *record);
/* Drops the records from `end` on, as a broker does that has lost them. */
void cluster_cut(struct log *log, int64_t end);

/* How long a message takes in one direction. */
int64_t cluster_latency_us(void);
bool cluster_is_reachable(const struct process *process);
/* Blocks the calling thread for one question and its answer. Fails if Kafka stays away. */
int cluster_round_trip(const struct kafka_options *options, struct error *err);

/* kafka_writer.c */

/* Until that time, this share of all batches is reported late, or fails. */
void writers_delay(int percent, int64_t until_us);
void writers_fail(int percent, int64_t until_us);

/* kafka_group.c */

/* Moves partitions between the members at random. */
void coordinator_shuffle(void);
/* Moves one partition to another member. */
void coordinator_move(const struct log *log);
void coordinator_refuse_commits(int64_t until_us);
/* Breaks every member's connection, as the failover of a broker does. */
void coordinator_interrupt(void);
/* The process that the coordinator takes for the partition's owner, or NULL. */
const struct process *coordinator_owner(const struct log *log);
