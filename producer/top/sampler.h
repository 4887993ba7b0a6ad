/* Asks Kafka for the lag and Redis for the pulses, again and again. Each has a thread of its own,
 * so that one which is silent holds up neither the other nor the keyboard. */
#pragma once

#include <pthread.h>

#include "producer/top/snapshot.h"
#include "shared/kafka/inspector.h"
#include "shared/policy/policy.h"
#include "shared/redis/connection.h"

#define SAMPLER_WORKERS_MAX 4096

/* Zeroed, it is not open. It must not move. */
struct sampler {
    const char *fleet;
    struct policies policies;
    struct kafka_options kafka;
    struct redis_address address;
    struct kafka_inspector *inspector;
    struct redis *redis;

    pthread_mutex_t lock; /* Of the two below. */
    struct sample pulses, lags;
};

/* Only reads the settings. */
int sampler_open(const struct settings *settings, struct sampler *sampler, struct error *err);
/* Asks both once. Blocks. */
void sampler_ask(struct sampler *sampler);
/* Starts the threads, which last as long as the process. After it, sampler_done() is forbidden. */
int sampler_start(struct sampler *sampler, struct error *err);
struct json *sampler_snapshot(struct sampler *sampler);
void sampler_done(struct sampler *sampler);
