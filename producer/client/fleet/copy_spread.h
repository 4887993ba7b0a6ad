/* Tells a command over how many partitions of the deferred topic it may spread its copies. */
#pragma once

#include "producer/client/fleet/fleet.h"
#include "shared/kafka/options.h"

/* Gives the `spread` for deferred_place(). Blocks. */
int copy_spread_find(const struct fleet *fleet, const struct kafka_options *kafka,
                     int32_t *ret_spread, struct error *err);
