/* The long waits of runs. A run that waits takes memory, so only some may. The others are parked:
 * the run is freed, its record waits as line.h describes, and in its turn it begins again at
 * admit_begin(). So `then` must be a step that the run would come back to by itself.
 *
 * A run that holds a claim, or that somebody watches live, is never parked. */
#pragma once

#include "worker/core/step.h"
#include "worker/loop/task.h"

struct engine;

struct parking {
    struct task review; /* Moves the lines up, and wakes the sleepers. */
    struct task alarm;
};

/* What parking_wait_until() keeps in a run. */
struct appointment {
    enum wait wait;
    int64_t unix_ms;
    run_step *then;
};

void parking_init(struct parking *parking);
void parking_done(struct parking *parking);

/* As run_wait(), in the line `name`. The caller has seen to it that `run->task` is posted. */
struct next parking_wait_in_line(struct run *run, enum wait wait, const char *name, run_step *then);
/* Waits until the run is the first in the line `name`, which may be at once. */
struct next parking_queue(struct run *run, enum wait wait, const char *name, run_step *then);
/* Whether the line `name` has a record that goes before this run. */
bool parking_is_behind_others(const struct run *run, const char *name);
/* Lets the next in its line move up. A run does this by itself when it starts or concludes. */
void parking_leave_line(struct run *run);
/* Ends the wait of the first run in the line `name`, if there is one. */
void parking_wake_first(struct engine *engine, const char *name);

/* As parking_wait_in_line(), among the runs of its topic that have the same `wait` and `subject`.
 */
struct next parking_wait(struct run *run, enum wait wait, const char *subject, run_step *then);
/* Whether that line has parked records, and the run would be parked behind them. */
bool parking_is_backed_up(const struct run *run, enum wait wait, const char *subject);

/* Goes on at `then` at that time and no earlier, or when the run is cancelled. */
struct next parking_wait_until(struct run *run, enum wait wait, int64_t unix_ms, run_step *then);
/* Whether the run still has the place in a line that parking_wait() gave it for `wait`. */
bool parking_is_in_line_for(const struct run *run, enum wait wait);
/* Frees the run, and gives its ticket. */
struct ticket *parking_dissolve(struct run *run);
