/* Measures a run: how long its request was queued, and what it adds to the worker's meter.
 *
 * A run is counted under the topic of its policy and the id of its unit in the catalog. So no
 * request can invent a name. */
#pragma once

#include <stdint.h>

struct run;

/* The time from when the request was due until the present attempt started, or else until the run
 * concluded. It is never negative. */
int64_t measure_queued_ms(const struct run *run);

/* Call these when a sandbox has ended, when Kafka has taken a result, and for a skipped record. */
void measure_attempt(const struct run *run);
void measure_result(const struct run *run);
void measure_skip(const struct run *run);
/* Call this for a record that is read, and not skipped. measure_skip() warns of a topic that has
 * none among many. */
void measure_match(const struct run *run);
