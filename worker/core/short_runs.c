#include "worker/core/short_runs.h"

void short_runs_note_end(struct short_runs *runs, int64_t took_ms, int64_t now_ms)
{
    runs->last_was_short = took_ms < SHORT_SPAN_MS;
    if (!runs->last_was_short)
        return;
    int64_t span = now_ms / SHORT_SPAN_MS;
    if (span != runs->span) {
        runs->previous_ends = span == runs->span + 1 ? runs->ends : 0;
        runs->ends = 0;
        runs->span = span;
    }
    runs->ends++;
}

/* The present span is not over, so the one before it counts if that had more ends. */
size_t short_runs_per_span(const struct short_runs *runs, int64_t now_ms)
{
    int64_t age = now_ms / SHORT_SPAN_MS - runs->span;
    if (age > 1)
        return 0;
    return age == 0 && runs->previous_ends > runs->ends ? runs->previous_ends : runs->ends;
}
