/* Keeps a run within the quotas of its unit and its topic: `concurrency` and `throttle`.
 *
 * A run takes a place in the counter of each quota once it has its slot, and before it claims its
 * receipt. How long the places are held depends on how far the run has come:
 *
 *                  concurrency        throttle
 *   not started    a renewed lease    a renewed lease, and then the same as for a start
 *   running        a renewed lease    until one window after the startup time is over
 *   ended          given back         until one window after the end, if that is earlier
 *
 * The call that a throttle protects comes at an unknown moment between the start and the earlier of
 * the end and the startup time. Each place outlasts that moment by a window, so no window sees more
 * calls than the counter has places, however late Kafka or the sandbox is.
 *
 * A run that finds a counter full waits in a line, and only the first of a line asks the limiter.
 * The runs of a topic and a unit have one line for their quotas without keys, and one for each key,
 * so a full key holds back no other key. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "worker/core/step.h"

/* A run has none unless a quota applies to it. */
struct throttling;

/* Call it when the run is admitted. Finds its quotas and, unless its input is a blob, their keys.
 */
void throttling_admit(struct run *run);
/* Finds the keys in an input that has come from a blob. Any thread that has the run may call this.
 */
void throttling_read_keys(struct run *run);
void throttling_done(struct run *run);

/* Whether a run that is newly admitted has others before it, and must go to throttling_queue(). */
bool throttling_must_queue(struct run *run);
/* Waits for the run's turn and for room in its counters. Leads to prepare_next(). */
run_step throttling_queue;
/* The line in which the run has its turn, and room to go on waiting as a run; or NULL. */
const char *throttling_line_to_keep(const struct run *run);

/* Whether the run must not start, as it has no places or cannot be sure of them. False for a run
 * that has to load its input before it knows its counters. */
bool throttling_lacks_places(const struct run *run);
/* For a run that has its slot and no claim. Goes on at `then` with the places. Without them the run
 * lets go of its slot, its files and its plan, waits, and comes back to prepare_next(). */
struct next throttling_take_places(struct run *run, run_step *then);

void throttling_note_start(struct run *run);
/* Call it when the run's batch has failed, and will be repeated. The run keeps its places. */
void throttling_await_repeat(struct run *run);
/* How long that repeat has to wait, so that no window of a throttle sees two starts in one place.
 */
int64_t throttling_rest_ms(const struct run *run);
/* Lowers the size of the run's batch to the number of runs that its quotas let start at once. */
size_t throttling_limit_batch(const struct run *run, size_t size);
/* Call it when the sandbox has ended, or the run will not start for now. */
void throttling_release(struct run *run);
