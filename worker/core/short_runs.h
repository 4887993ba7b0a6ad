/* How many short runs have ended lately. A short run is one that takes less than a span. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SHORT_SPAN_MS 100

struct short_runs {
    int64_t span;               /* The number of the span in which the last short run ended. */
    size_t ends, previous_ends; /* In that span, and in the one before it. */
    bool last_was_short;
};

/* Call it for every run that ends, short or not. */
void short_runs_note_end(struct short_runs *runs, int64_t took_ms, int64_t now_ms);
/* How many end in a span at present. */
size_t short_runs_per_span(const struct short_runs *runs, int64_t now_ms);
