/* Queues of runs that take turns to publish, one queue for each key.
 *
 * A producer keeps the order of records only while none fails: Kafka may refuse one record and take
 * the next. So where order matters, a run sends only when all runs before it are done. */
#pragma once

#include "shared/base/list.h"
#include "shared/base/map.h"
#include "shared/record/kafka_record.h"

/* Zeroed, it is empty. */
struct key_order {
    struct map queues;
};

/* A run's place in its queue. Zeroed, it is in none. */
struct turn {
    struct link link;
};

/* Puts `turn` last among those of records with the topic, partition and key of `source`. A record
 * without a key has no order, and joins no queue. */
void key_order_join(struct key_order *order, const struct kafka_record *source, struct turn *turn);
/* Whether that queue has a turn. */
bool key_order_has(const struct key_order *order, const struct kafka_record *source);

struct queue_ends {
    struct turn *first, *last;
};

/* Takes `turn` out of its queue, if it is in one. Gives the ends of what is left, or two NULLs. */
struct queue_ends key_order_leave(struct key_order *order, struct turn *turn);
/* Does not touch the turns that are left, which may have been freed. */
void key_order_done(struct key_order *order);

/* True if it is the first of its queue, or in none. */
bool turn_has_come(const struct turn *turn);
/* 0 if it is in no queue. */
size_t turn_queue_length(const struct turn *turn);
