/* The runs that a worker has in hand, as it shows them in Redis: {"schema", "worker", "runs"}. A
 * sorted set holds the keys of these lists. */
#pragma once

#include "shared/base/memory.h"

#define LIVE_SCHEMA "runfleet.live/1"
/* A change shows within the first. The list of a worker that has died goes after the second. */
#define LIVE_INTERVAL_MS 250
#define LIVE_LIFETIME_MS 5000
#define LIVE_RUNS_MAX 4096

/* The caller frees it. */
static inline char *live_index_key(const char *fleet)
{
    return string_format("%s:live", fleet);
}
