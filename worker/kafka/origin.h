/* The origin is where the fleet starts to read a topic whose policy says `start: latest`. Records
 * before the origin are history, and never run, whatever becomes of the group's offsets or the log.
 *
 * The first worker notes each partition's end, and a time that is later than every record before
 * that end. Workers that start together agree through Redis. The origin then goes to the epoch
 * topic, where it outlasts Redis. */
#pragma once

#include "shared/format/json.h"
#include "shared/kafka/reader.h"
#include "shared/policy/policy.h"
#include "shared/redis/address.h"

/* Zeroed, it is empty. Any thread may call the functions below that take it as const. */
struct origins {
    struct json *by_topic;
    bool is_fleet_new; /* No worker has run before this one, so no offset was ever committed. */
};

/* Blocks. At the start, call it before the fleet's epoch is settled. */
int origins_settle(const struct policies *policies, const struct kafka_options *kafka,
                   const struct redis_address *address, const char *fleet, struct origins *origins,
                   struct error *err);
/* For a reload: takes what `settled` has for the topics of `policies`. The origin of a topic that
 * is dropped stays, as a rebalance may still be looking for its partitions' offsets. */
void origins_adopt(struct origins *origins, const struct origins *settled,
                   const struct policies *policies);
void origins_done(struct origins *origins);

bool origins_have(const struct origins *origins, const char *topic);

/* Gives the offset at which history ends in each partition of `reader`, which reads `topic`. That
 * offset lies before the origin if newer records have replaced history. A partition without an
 * origin, such as one that was added later, has no history. Blocks. The caller frees the array. */
int origins_find_floors(const struct origins *origins, const char *topic,
                        struct kafka_reader *reader, int64_t **ret_floors, struct error *err);
