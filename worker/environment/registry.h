/* Keeps a catalog up to date with the registry's topic. It asks Kafka only when a request needs to
 * know, so a request sees every earlier publish and revocation, and an idle worker pays nothing. */
#pragma once

#include "shared/crypto/key.h"
#include "shared/kafka/options.h"
#include "shared/unit/catalog.h"
#include "worker/loop/pool.h"

/* Counts publishes and revocations together. Past it, only revocations are taken. */
#define REGISTRY_RECORDS_MAX 100000

struct registry;

/* `trusted` is copied, `kafka` serves only the opening, and the rest is borrowed. */
struct registry_options {
    struct loop *loop;
    struct pool *pool;
    const struct kafka_options *kafka;
    const char *fleet;
    const struct keyring *trusted;
    struct catalog *catalog;
};

/* Blocks until it has read the whole topic. Any thread may call it. */
int registry_open(const struct registry_options *options, struct registry **ret_registry,
                  struct error *err);
/* Lets its waiters go on, and leaves the catalog alone from now on. Posts `done` once the pool is
 * done with the registry. */
void registry_retire(struct registry *registry, struct task *done);
/* Call it when the pool has stopped, or on any thread once registry_retire() has posted `done`. */
void registry_free(struct registry *registry);

/* True if the catalog has all that was on the topic at `moment_us` of the monotonic clock, and all
 * that was there a second ago. Otherwise posts `task` after a refresh. */
bool registry_is_current(struct registry *registry, int64_t moment_us, struct task *task);
