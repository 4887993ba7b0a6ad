/* Runs simulations, each in a child process, and adds up what they report. */
#pragma once

#include "tests/sim/scenarios.h"
#include "tests/sim/trace.h"

#define JOBS_MOST 64

/* Seeds in a row. It ends at the first of its limits that is reached; 0 sets none. */
struct series {
    const struct scenario *scenario; /* NULL leaves it to each seed. */
    uint64_t first_seed;
    int64_t seeds, requests, seconds, failures;
    int jobs;         /* Simulations at a time. */
    bool shows_trace; /* All of it, also of a simulation that passes. */
    bool is_quiet;    /* Not even failures are printed. */
};

struct totals {
    int64_t seeds, failures;
    int64_t tallies[TALLY_COUNT];
    int64_t simulated_us;
    double seconds;
    uint64_t digest; /* Of all traces, in whatever order they have ended. */
    bool was_planted;
    char failure[sizeof report->failure]; /* The last. */
    uint64_t failed_seed;
};

struct totals series_run(const struct series *series);
void totals_print(const struct totals *totals);
