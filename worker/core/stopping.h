/* What a worker that is stopping asks of its runs. */
#pragma once

#include "worker/core/engine.h"

/* The guarded runs that have started, and whose outcomes are not in their receipts yet. Each would
 * become ambiguous if the worker ended now. */
size_t engine_count_unsettled(const struct engine *engine);
/* Kills the runs that no receipt guards. They may run again elsewhere. */
void engine_stop_unguarded(struct engine *engine);
