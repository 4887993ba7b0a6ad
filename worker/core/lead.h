/* How many guarded runs may be ahead: claimed and announced, but still without a slot. A slot then
 * never idles while Kafka and Redis answer. As many may be ahead as have ended of late, so none
 * waits long, and a worker whose runs are slow has none. No I/O happens here. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LEAD_MAX 128
#define LEAD_SPAN_MS 100
/* Fewer ends in a span leave the slots time enough to wait. */
#define LEAD_LEAST 4
/* A run that has been ahead for longer is admitted and announced again. */
#define LEAD_STALE_MS 1000

/* Zeroed, it allows none. */
struct lead {
    size_t ahead;
    int64_t span;
    size_t ends, earlier_ends; /* In that span, and in the one before. */
};

void lead_note_end(struct lead *lead, int64_t now_ms);
/* Whether runs end so often that any may be ahead. */
bool lead_is_brisk(const struct lead *lead, int64_t now_ms);
bool lead_has_room(const struct lead *lead, int64_t now_ms);
/* Whether it is time for more: in batches, as a batch shares one seal. */
bool lead_runs_low(const struct lead *lead, int64_t now_ms);
/* Whether a slot may stand still for a moment, if the cores have other work: runs are short, and
 * over two thirds of the slots hold one whose end will come soon. */
bool lead_can_gather(const struct lead *lead, size_t executing, size_t slots);
