/* Decides when a batch of audit events or of results is sent.
 *
 * A request costs the broker far more than a record in it does, and a seal costs a signature. So
 * while requests queue for a slot, finished work is held back to form batches: the CPU that this
 * saves shortens the queue. The delay is a share of the time that the queue has lasted, so a short
 * burst hardly waits, and nothing waits on a worker that keeps up. A full batch never waits. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A zeroed struct means that no request queues. */
struct pace {
    int64_t queued_since_ms;
};

void pace_note_queue(struct pace *pace, bool has_queue, int64_t now_ms);
/* The least time from one batch to the next. `holds_a_run` says that a run cannot go on until an
 * event of the batch is acknowledged. */
int64_t pace_seal_interval_ms(const struct pace *pace, bool holds_a_run, int64_t now_ms);
/* The least time from one batch of results to the next, when seals come faster than that. */
int64_t pace_result_interval_ms(const struct pace *pace, int64_t now_ms);
