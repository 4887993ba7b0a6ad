#include "worker/core/stopping.h"

#include "worker/core/run.h"

size_t engine_count_unsettled(const struct engine *engine)
{
    size_t count = 0;
    LIST_FOR_EACH(run, &engine->runs, struct run, in_engine)
        count += run->guard == GUARD_CLAIMED && run->was_executed;
    return count;
}

void engine_stop_unguarded(struct engine *engine)
{
    LIST_FOR_EACH(run, &engine->runs, struct run, in_engine)
        if (run->guard == GUARD_NONE)
            sandbox_stop(&run->execution);
}
