/* Summing up the runs of a trail. Each request counts once, however often it was delivered and
 * whatever its run id. It keeps a little of each. No I/O happens here. */
#pragma once

#include "producer/client/audit/filter.h"
#include "shared/audit/verify.h"
#include "shared/base/map.h"

/* Of each list in the summary. */
#define RUN_COUNTS_ROWS_MAX 1000

/* Zeroed but for `filter`, it is empty. */
struct run_counts {
    const struct filter *filter;
    struct map runs;
    struct map words;       /* Each unit and reason once. */
    struct map resolutions; /* By operation key: all that are not void. */
    struct map events;
};

/* Fits verifier_set_witness(). */
void run_counts_take(const struct audit_entry *entry, bool is_evidence, void *context);
void run_counts_done(struct run_counts *counts);

/* Gives {"runs", "statuses", "timeline", "units", "reasons", "ambiguous", "events", "omitted"}. The
 * timeline is {"step_ms", "steps"}, and the last counts the rows that each list lacks. */
struct json *run_counts_describe(const struct run_counts *counts);
