/* Follows the control topic on the loop's thread, and passes cancellations on to the engine. Every
 * worker reads all of it, outside the group, so neither a rebalance nor a drain stops that. */
#pragma once

#include "shared/kafka/options.h"
#include "worker/core/engine.h"

struct listener;

/* Blocks until the whole topic has been read. */
int listener_open(struct engine *engine, const struct kafka_options *kafka, const char *fleet,
                  struct listener **ret_listener, struct error *err);
void listener_free(struct listener *listener);
