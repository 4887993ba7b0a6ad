/* The epoch: a name for one life of the receipts in Redis. Kafka keeps it for ever, and Redis
 * beside the receipts, so a Redis that has lost them is told from one that never had any.
 * Everything here blocks. */
#pragma once

#include "shared/kafka/options.h"
#include "shared/redis/connection.h"
#include "shared/store/keys.h"
#include "shared/store/receipt/epoch_log.h"

/* All of it is borrowed. */
struct epoch_homes {
    const struct kafka_options *kafka;
    struct redis *redis;
    const char *fleet;
};

/* Both replace `log` with all that the topic then says. */
int epoch_read_log(const struct epoch_homes *homes, struct epoch_log *log, struct error *err);
int epoch_write_log(const struct epoch_homes *homes, const struct json *record,
                    struct epoch_log *log, struct error *err);
int epoch_in_redis(const struct epoch_homes *homes, struct epoch *ret_epoch, struct error *err);

/* Redis's count of evicted keys, now and when it got its epoch. Both are 0 if it does not tell. */
struct evictions {
    int64_t count, forgiven;
};

int epoch_count_evictions(const struct epoch_homes *homes, struct evictions *ret_evictions,
                          struct error *err);
/* Takes the epoch out of a Redis that has evicted keys since it got it, and returns 1 if so.
 * Policies that evict only what expires would take receipts, and leave the epoch. */
int epoch_void_if_evicted(const struct epoch_homes *homes, struct error *err);
/* Notes that the evictions so far have been made good. */
int epoch_forgive_evictions(const struct epoch_homes *homes, struct error *err);
