/* Feeds the window from Kafka, as a member of the fleet's consumer group. */
#pragma once

#include "worker/core/engine.h"
#include "worker/kafka/origin.h"

struct group;

/* Blocks until Kafka answers. Subscribes to the topic of each of the engine's policies. Borrows
 * `options` and `origins`. */
int group_join(struct engine *engine, const struct kafka_options *options, const char *name,
               const struct origins *origins, struct group **ret_group, struct error *err);

/* Call it when the engine has other policies. No further run of a topic without one begins. */
void group_follow_policies(struct group *group);

bool group_has_joined(const struct group *group);
bool group_is_leaving(const struct group *group);
/* The records of a partition that are still in Kafka, as far as the last fetch has told. */
int64_t group_count_unread(const struct group *group, const struct partition *partition);

/* Hands out no more records. From then on, posts `on_progress` whenever a ticket is back. */
void group_drain(struct group *group, struct task *on_progress);
/* Call it after group_drain(). Soon leaves the group, so that other workers serve the partitions.
 * The runs that are still going on publish their results from this worker. */
void group_depart(struct group *group);
/* Stops publishing, and records for the next owners how far each partition has come. */
void group_hand_over(struct group *group);
/* How many of those offsets and notes Kafka and Redis have yet to confirm. */
size_t group_unconfirmed(const struct group *group);

/* Commits, leaves the group and frees it, within a few seconds. Stop the pool first. Returns false
 * if the Kafka client is stuck; the process should then end without waiting for it. */
bool group_leave(struct group *group);
