#include "producer/client/fleet/progress.h"

#include "shared/base/clock.h"

struct progress progress_new(const struct fleet *fleet)
{
    return (struct progress){ fleet, .began_ms = clock_monotonic_ms() };
}

void progress_report(struct progress *progress, const char *verb, size_t done, size_t total)
{
    if (!progress->fleet || !progress->fleet->on_progress)
        return;
    progress->verb = verb;
    progress->done = done;
    progress->total = total;
    progress->fleet->on_progress(progress->fleet, progress);
}

void progress_clear(struct progress *progress)
{
    if (progress->verb)
        progress->fleet->on_progress(progress->fleet, NULL);
    progress->verb = NULL;
}
