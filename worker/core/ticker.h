/* Fires the ticks of the schedules. The reader of the deferred topic's partition 0 is in charge, as
 * it also runs the ticks and so knows which are unfinished. For each decision it
 *
 *   1. writes the schedule's next state to the schedules topic, and waits to read it back;
 *   2. audits the decision, and sends its ticks to the deferred topic;
 *   3. writes a state that has nothing pending.
 *
 * Of several states with one revision only the first on the topic counts. So a worker that was
 * frozen, and still believes that it is in charge, cannot decide a tick a second time. A successor
 * repeats step 2 if step 3 is missing, and the tick's receipt keeps it from running twice. */
#pragma once

#include "shared/base/map.h"
#include "worker/loop/task.h"

struct engine;
struct kafka_record;
struct schedules;

/* Zeroed, it has no schedules and costs nothing. */
struct ticker {
    struct map entries; /* By name: the schedules of the config, and those on the topic. */
    struct task review;
    bool is_following, has_caught_up; /* With the schedules topic. */
    int64_t in_charge_ms;             /* Since when, in Unix time; 0 while another worker is. */
    bool has_seen_deferred;           /* Since then it has read the deferred topic to its end. */
    int64_t warned_ms;
};

/* Replaces the set of schedules. The caller keeps `schedules` alive until its next call. A tick
 * that is fired already is not affected. */
void engine_set_schedules(struct engine *engine, const struct schedules *schedules);

/* For the adapter: each record of the schedules topic in order, and the news that those have come
 * which the topic held at first. */
void ticker_take_record(struct engine *engine, const struct kafka_record *record);
void ticker_note_caught_up(struct engine *engine);

void ticker_done(struct ticker *ticker);
