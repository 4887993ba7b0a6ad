/* Puts off a request that is not due yet: one with `not_before`, or a record of a topic with
 * `delay_seconds`.
 *
 * The run is admitted first, so that a bad request is rejected at once. It then has the blob
 * store keep the blobs that it names, writes a copy of its record to the delayed topic, audits
 * `delayed`, and ends, which frees its key and its offset. due.h brings the copy back as a new run,
 * which is admitted again. After its result, that run writes a tombstone for the copy.
 *
 * A request waits in place, with its key and its offset, if the wait is short or no copy can be
 * written. */
#pragma once

#include "worker/core/ports.h"

struct delay {
    /* Counts in place of a timestamp that the record lacks, or that lies far ahead. */
    int64_t first_seen_ms;
    int64_t due_ms;            /* 0 unless the request is, or was, delayed. */
    int64_t blobs_kept_ms;     /* The due time for which its blobs are kept, or 0. */
    struct outgoing *outgoing; /* The copy or the tombstone that is under way. */
};

/* Call it once the record is decoded. Gives the step that ends a run which has nothing to do,
 * because its record has a copy already or its copy was fetched too early. Otherwise gives NULL. */
run_step *delay_screen(struct run *run);
/* Whether the run will be put off, once it is admitted. */
bool delay_is_ahead(const struct run *run);
/* For a run that is admitted. Leads to prepare_next() if the request is due. */
run_step delay_begin;
/* For a run whose result is published. Leads to run_finish(). */
run_step delay_finish;
void delay_done(struct run *run);
