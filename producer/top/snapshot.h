/* How a fleet is doing at one moment, put together from what Kafka and Redis have told. No I/O
 * happens here. */
#pragma once

#include "shared/format/json.h"

#define SNAPSHOT_SCHEMA "runfleet.top/1"
#define SNAPSHOT_FAILURES_MAX 50

/* The last that one service has said. With neither set, it has not answered yet. */
struct sample {
    struct json *rows; /* The pulses, or {"topic", "partitions", "lag"} of each request topic. */
    struct error trouble;
};

/* What is not known is null. */
struct json *snapshot_new(const char *fleet, int64_t unix_ms, const struct sample *pulses,
                          const struct sample *lags);
