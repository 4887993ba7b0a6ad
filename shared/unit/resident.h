/* `metadata.runfleet.resident`: a unit whose process serves run after run. */
#pragma once

#include "shared/format/shape.h"
#include "shared/unit/manifest.h"

#define RESIDENT_IDLE_SECONDS_MAX 86400
#define RESIDENT_LOAD_SECONDS_MAX 3600

/* Zeroed, it says that the unit is not resident. */
struct residence {
    int64_t max_runs;
    int64_t idle_ms;
    int64_t load_ms;
};

extern const struct shape resident_members[];

/* `stated` has the shape of `resident_members`. Fails with ERR_MALFORMED if a figure is too large,
 * or if the unit cannot take its runs as lines. */
int residence_read(const struct json *stated, const struct manifest *manifest, bool is_agent,
                   struct residence *ret_residence, struct error *err);
