/* A serving worker's credentials, and its connections to Kafka and Redis. */
#pragma once

#include "worker/kafka/group.h"
#include "worker/kafka/listener.h"
#include "worker/process/host.h"

/* A zeroed struct is empty. It must outlive the host. */
struct services {
    struct kafka_options kafka;
    struct kafka_patience patience;
    int64_t kafka_editions; /* How many sets of credentials reloads have tried. */
    struct redis_address redis, cache_redis, blob_redis;
    struct key *key;
    struct keyring publishers, builders;
    struct origins origins;
    struct listener *listener; /* To be freed before the host is. */
};

/* Reads keys and credentials. Call it before giving up root. */
int services_read(const struct settings *settings, struct services *services, struct error *err);
/* Blocks until Kafka and every Redis have answered, and gives the host its connections. */
int services_connect(const struct settings *settings, struct services *services, struct host *host,
                     struct group **ret_group, struct error *err);
struct server_sources services_sources(const struct services *services, const char *fleet);
void services_done(struct services *services);
