/* How far a piece of long work has come, as the fleet's `on_progress` is told. */
#pragma once

#include "producer/client/fleet/fleet.h"

/* A zeroed one reports nothing. */
struct progress {
    const struct fleet *fleet;
    int64_t began_ms; /* On the monotonic clock. */
    bool counts_bytes;
    const char *verb;   /* Such as "records read". NULL while nothing is reported. */
    size_t done, total; /* A total of 0 is unknown. */
};

struct progress progress_new(const struct fleet *fleet);
void progress_report(struct progress *progress, const char *verb, size_t done, size_t total);
/* Withdraws the last report, because the work has ended or something else is about to be shown. */
void progress_clear(struct progress *progress);
