/* Fetches the records of many runs, from any topics. It blocks. */
#pragma once

#include "producer/client/rerun/lock.h"

struct wanted_record {
    const char *topic;
    int64_t partition, offset;
    const struct digest *digest; /* Of its value. A new topic may have other records there. */
    void *subject;               /* For the caller. */
};

struct fetching {
    const struct kafka_options *kafka;
    struct rerun_lock *lock; /* It is kept meanwhile. */
    /* Is called once for each wanted record. Without a `record`, `trouble` says why its topic
     * cannot be read, or is NULL if the topic no longer has the record. */
    int (*take)(void *context, void *subject, const struct kafka_record *record,
                const char *trouble, struct error *err);
    void *context;
};

/* Sorts `wanted`, so that the records of a partition come in their order. */
int fetch_records(const struct fetching *fetching, struct wanted_record *wanted, size_t count,
                  struct error *err);
/* The same, but from the copies that the delayed `topic` still has of the wanted records. */
int fetch_delayed(const struct fetching *fetching, const char *topic, struct wanted_record *wanted,
                  size_t count, struct error *err);
