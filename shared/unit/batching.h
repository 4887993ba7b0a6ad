/* `metadata.runfleet.batch`: a unit that takes many requests in one execution. */
#pragma once

#include "shared/format/shape.h"
#include "shared/unit/manifest.h"

#define BATCH_SIZE_MAX 10000
#define BATCH_WAIT_MS_MAX 60000

/* Zeroed, it says that the unit takes no batches. */
struct batching {
    size_t max;
    int64_t wait_ms;
};

extern const struct shape batch_members[];

/* `stated` has the shape of `batch_members`. Fails with ERR_MALFORMED if a figure is out of range,
 * or if the unit's modes cannot carry a batch. */
int batching_read(const struct json *stated, const struct manifest *manifest, bool is_agent,
                  struct batching *ret_batching, struct error *err);
