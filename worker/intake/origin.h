/* Where the fleet starts to read a topic whose policy says `start: latest`. The first worker notes
 * the topic's ends in Redis, and all others go by that, so that no restart or rebalance skips a
 * record that came since. */
#pragma once

#include "shared/format/json.h"
#include "shared/kafka/record.h"
#include "shared/redis/address.h"
#include "shared/unit/policy.h"

/* Gives an object with an array of offsets for each such topic. Blocks. */
int origins_settle(const struct policies *policies, const struct kafka_options *kafka,
                   const struct redis_address *address, const char *fleet,
                   struct json **ret_origins, struct error *err);

/* Gives -1 for a partition that is read from its start, as one that was added since is. */
int64_t origin_of(const struct json *origins, const char *topic, int32_t partition);
