/* A candidate is a new config on its way to becoming the worker's. All that can fail or block is
 * done first, on another thread and without any effect on the worker. The switch is then made in
 * one turn of the loop, so no run sees half of it. */
#pragma once

#include "shared/kafka/rotation.h"
#include "worker/process/draft.h"

/* The running worker. All of it is borrowed. */
struct worker {
    const struct settings *settings; /* As they were at the start. */
    struct services *services;
    struct host *host;
    struct group *group;
};

/* The caller sets the first two fields, and zeroes the rest. */
struct candidate {
    const struct worker *worker;
    const atomic_bool *is_interrupted; /* Once it is set, candidate_prepare() fails soon. */

    struct draft draft;
    bool has_offered_grants, changes_grants;
    struct kafka_login *kafka_login;
    int64_t receipt_lifetime_ms;
    struct registry *registry;    /* After the switch: the one that it has replaced. */
    struct server_watch *servers; /* NULL unless this is the first config to grant a network. */
};

/* Reads the config, and tries its credentials and topics. Blocks. */
int candidate_prepare(struct candidate *self, struct error *err);

/* One of these two follows, on the loop's thread. If the first fails, the second follows it. */
int candidate_adopt(struct candidate *self, struct error *err);
void candidate_refuse(struct candidate *self);

/* Blocks. Call it last, and once registry_retire() has reported on `registry`. */
void candidate_done(struct candidate *self);
