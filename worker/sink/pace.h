/* Decides when a batch of audit events or of results leaves.
 *
 * A request costs the broker far more than a record in it does, and a seal costs a signature. While
 * requests queue for a slot, what is finished therefore gathers for a moment: the CPU that this
 * saves shortens the queue. Nothing gathers on a worker that keeps up. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum pace {
    PACE_PROMPT,
    PACE_BULK,
};

/* The least time from one batch to the next. `holds_a_run` says that a run cannot start until an
 * event of the batch is acknowledged. */
int64_t pace_seal_interval_ms(enum pace pace, bool holds_a_run);
/* The least time from one batch of results to the next, when seals come faster than that. */
int64_t pace_result_interval_ms(enum pace pace);
