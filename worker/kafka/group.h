/* Feeds the window from Kafka, as a member of the fleet's consumer group. */
#pragma once

#include "worker/core/engine.h"
#include "worker/kafka/origin.h"

struct group;

/* Blocks until Kafka answers. Subscribes to the topic of each of the engine's policies. Borrows
 * `options` and `origins`. */
int group_join(struct engine *engine, const struct kafka_options *options, const char *name,
               const struct origins *origins, struct group **ret_group, struct error *err);

bool group_has_joined(const struct group *group);
bool group_is_leaving(const struct group *group);
/* The unfinished records of its partitions, as far as their last fetches have told. */
int64_t group_lag(const struct group *group);

/* Hands out no more records. From then on, posts `on_progress` whenever a ticket is back. */
void group_drain(struct group *group, struct task *on_progress);
/* After that: soon leaves the group, so that other workers serve its partitions. The runs that are
 * still going on publish their results from here. */
void group_depart(struct group *group);
/* Publishes no more, and writes down for the next owners how far each partition has come. */
void group_hand_over(struct group *group);
/* How much of that Kafka and Redis have yet to confirm. */
size_t group_unconfirmed(const struct group *group);

/* Commits, leaves and frees; blocks for a few seconds at most. The pool has stopped. Returns false
 * if the Kafka client is stuck, and then the process should end without waiting for it. */
bool group_leave(struct group *group);
