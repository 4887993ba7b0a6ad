/* Summing up the runs of a trail. Each request counts once, however often it was delivered and
 * whatever its run id. It keeps a little of each. No I/O happens here. */
#pragma once

#include "producer/audit/filter.h"
#include "shared/audit/verify.h"
#include "shared/base/map.h"

/* Of each list in the summary. */
#define TALLY_ROWS_MAX 1000

/* Zeroed but for `filter`, it is empty. */
struct tally {
    const struct filter *filter;
    struct map runs;
    struct map words;       /* Each unit and reason once. */
    struct map resolutions; /* By operation key: all that are not void. */
    struct map events;
};

/* Fits verifier_set_witness(). */
void tally_take(const struct audit_entry *entry, bool is_evidence, void *context);
void tally_done(struct tally *tally);

/* Gives {"runs", "statuses", "timeline", "units", "reasons", "ambiguous", "events", "omitted"}. The
 * timeline is {"step_ms", "steps"}, and the last counts the rows that each list lacks. */
struct json *tally_summarise(const struct tally *tally);
