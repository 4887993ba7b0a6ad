/* `concurrency` and `throttle` in the simulated fleet: the quotas that a seed gives the units and
 * the topic of the shop, the check that they hold, and their scenarios. */
#pragma once

#include "tests/sim/job.h"

/* A limit of 0 leaves that quota out. */
struct sim_quota {
    int limit;
    int window_ms, startup_ms; /* 0 for concurrency. */
    bool has_keys;             /* It counts each customer by itself. */
};

extern struct sim_quotas {
    struct sim_quota unit_concurrency, unit_throttle; /* Each unit has these. */
    struct sim_quota shop_concurrency, shop_throttle;
    bool excuses_nothing; /* For a scenario whose faults must not break a quota. */
} quotas;

/* quotas.c */

/* Gives some seeds quotas. */
void quotas_choose(void);
void quotas_add_to_manifest(struct json *manifest);
/* Gives a --config file with the shop's quotas added, for the caller to free. */
char *quotas_add_to_config(const char *config);
/* The value of "customer" in the job's input. */
int job_customer(const struct job *job);
bool job_has_quota(const struct job *job);

void check_quotas_at_start(const struct attempt *attempt);
void check_quotas_at_end(const struct attempt *attempt);

/* quota_scenarios.c */

void prepare_throttle_slow_kafka(void);
void prepare_quota_holder_dies(void);
void prepare_quota_redis_loss(void);
void prepare_quota_turns(void);
void verify_quota_turns(void);
void prepare_quota_tenants(void);
