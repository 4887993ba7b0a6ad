/* The epoch: a random name for one generation of the receipts in Redis. Both Kafka and Redis keep
 * it, so a Redis that has lost its receipts can be told from that of a new fleet. Everything here
 * blocks. */
#pragma once

#include "shared/kafka/options.h"
#include "shared/redis/connection.h"
#include "shared/store/keys.h"
#include "shared/store/receipt/epoch_log.h"

/* The two servers that hold the fleet's epoch. All members are borrowed. */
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
/* Notes that the evictions so far have been mended. */
int epoch_forgive_evictions(const struct epoch_homes *homes, struct error *err);
