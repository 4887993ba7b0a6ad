/* Follows the control topic and the pauses topic on the loop's thread, and passes cancellations and
 * pauses on to the engine. Every worker reads all of both, outside the group, so neither a
 * rebalance nor a drain stops that. */
#pragma once

#include "shared/kafka/options.h"
#include "worker/core/engine.h"

struct listener;

/* Blocks until both topics have been read to their ends. */
int listener_open(struct engine *engine, const struct kafka_options *kafka, const char *fleet,
                  struct listener **ret_listener, struct error *err);
void listener_free(struct listener *listener);
