/* The state of one run of `doctor`, and its checks. For the files of this folder alone. */
#pragma once

#include "worker/doctor/findings.h"
#include "worker/process/services.h"

struct visit {
    const struct settings *settings;
    struct findings findings;
    const char *advice; /* The remedy for a logged warning that names none. */
    struct services services;
    struct host host;
    bool has_taken[HOST_STEP_COUNT]; /* Which of the host's steps succeeded. */
    bool has_kafka, has_epoch_topic;
    bool has_redis, has_blob_redis, has_cache_redis; /* Each has a URL of its own. */
};

/* Call these in this order; the first three may read files as root. All of them block. */
void examine_keys(struct visit *visit);
void read_kafka_options(struct visit *visit);
void read_redis_addresses(struct visit *visit);
void examine_host(struct visit *visit);
void examine_sandbox(struct visit *visit);
void examine_grants(struct visit *visit);
void examine_topics(struct visit *visit);
void examine_redis(struct visit *visit);
void examine_schema_registry(struct visit *visit);
