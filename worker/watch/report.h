/* A worker's state as text: for Prometheus, and for `runfleet top`. No I/O happens here. */
#pragma once

#include "worker/watch/meter.h"

/* How things stand now. */
struct vitals {
    int64_t slots, slots_free;
    int64_t partitions;
    int64_t lag;     /* Records of its partitions that are not finished. */
    int64_t waiting; /* Those of them that it has in hand, and that have not started. */
    int64_t oldest_waiting_ms;
    bool has_receipts;
    const char *trouble; /* Why it is not ready, or NULL. */
};

/* In the text format 0.0.4. */
struct buffer report_metrics(const struct meter *meter, const struct vitals *vitals);
/* All of a pulse but what names the worker and its rate. */
struct json *report_pulse(const struct meter *meter, const struct vitals *vitals);
