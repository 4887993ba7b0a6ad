/* How many workers the work of one worker's partitions could keep busy. The sum over a fleet is the
 * figure to scale by. */
#pragma once

#include "worker/core/census.h"

/* A backlog asks for enough slots to start all of it within this time. */
#define DEMAND_CATCH_UP_SECONDS 30

/* The records that lack only a slot or memory. Unread records are taken to be like the waiting ones
 * that have been read, so their part is an estimate. */
int64_t demand_count_startable(const struct partition_census *partition);
/* A partition has one owner, so each asks for one worker at most, together with the deferred
 * partition that it carries. */
double demand_count_workers(const struct census *census);
