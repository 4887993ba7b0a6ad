/* The counters of quotas for `once`. They count the runs of this process alone. */
#pragma once

#include "worker/core/engine.h"
#include "worker/core/limiter.h"

/* Uses only the engine's timers. */
struct limiter *limiter_new_in_memory(const struct engine *engine);
