/* A broadcast lets others watch a run and type to it, through Redis. A slow or absent Redis costs
 * the watchers output, and never holds up the run. For the loop's thread only. */
#pragma once

#include "shared/record/request.h"
#include "worker/executor/sandbox.h"
#include "worker/plan/secrets.h"
#include "worker/redis/pipeline.h"

struct broadcaster;
struct broadcast;

/* Blocks until Redis answers. Borrows `address` and `fleet`. */
int broadcaster_open(struct loop *loop, const struct redis_address *address, const char *fleet,
                     struct broadcaster **ret_broadcaster, struct error *err);
/* Call it when no run is left. Accepts NULL. */
void broadcaster_free(struct broadcaster *broadcaster);

struct broadcast *broadcast_new(struct broadcaster *broadcaster, const char *tenant,
                                const char *run_id);
/* Attach before an execution starts, and detach after it. Borrows `execution` and `secrets`. */
void broadcast_attach(struct broadcast *self, const struct liveness *liveness,
                      struct execution *execution, const struct secrets *secrets);
void broadcast_detach(struct broadcast *self);
/* Sends what is left, and then frees the broadcast, which may be NULL. A `result` of NULL means
 * that the run goes on in another worker. */
void broadcast_end(struct broadcast *self, const struct json *result);
