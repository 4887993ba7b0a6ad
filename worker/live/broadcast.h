/* A run that can be watched and typed to, through Redis. A slow or absent Redis costs the watchers
 * output, and never holds up the run. It lives on the loop's thread. */
#pragma once

#include "shared/record/request.h"
#include "worker/executor/sandbox.h"
#include "worker/plan/secrets.h"
#include "worker/redis/pipeline.h"

struct broadcaster;
struct broadcast;

/* Blocks until Redis answers. It gives the options their script, and borrows `fleet`. */
int broadcaster_open(struct pipeline_options options, const char *fleet,
                     struct broadcaster **ret_broadcaster, struct error *err);
/* Accepts NULL. No run is left. */
void broadcaster_free(struct broadcaster *broadcaster);

struct broadcast *broadcast_new(struct broadcaster *broadcaster, const char *tenant,
                                const char *run_id);
/* Before an execution starts, and when it has ended. Meanwhile it borrows both. */
void broadcast_attach(struct broadcast *self, const struct liveness *liveness,
                      struct execution *execution, const struct secrets *secrets);
void broadcast_detach(struct broadcast *self);
/* Hands it over, to send what is left. With NULL for `result`, the run goes on elsewhere. Accepts
 * NULL. */
void broadcast_end(struct broadcast *self, const struct json *result);
