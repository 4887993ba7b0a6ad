/* What the fleet has decided about a schedule, and what it decides next. These are pure functions.
 *
 * A state is a JSON object, and the value of a record on the schedules topic:
 *
 *   name, revision  each decision raises the revision by one
 *   cron, zone      null once the schedule is removed
 *   through         in Unix seconds. Every tick up to this time is fired or skipped
 *   pending         what the last decision has yet to do: `events` to audit, and `ticks` to send
 *                   with `request` under the policy of `topic`, with a Kafka key if `is_ordered`
 *
 * `pending` holds the whole request, so any worker sends the same bytes, whatever its config. */
#pragma once

#include "shared/schedule/schedule.h"

#define SCHEDULE_STATE_SCHEMA "runfleet.schedule/1"
/* Ticks that `missed: all` makes up after one outage. */
#define MADE_UP_TICKS_MAX 100
/* A tick that is later than this counts as missed. */
#define TICK_GRACE_SECONDS 60

/* What a worker knows when it decides. Times are Unix seconds. */
struct situation {
    int64_t now;
    int64_t in_charge_since; /* When this worker began to fire the fleet's schedules. */
    bool has_unfinished_tick;
};

/* Gives NULL unless the bytes are a sound state. */
struct json *schedule_state_read(struct slice bytes);
/* 0 for NULL, which stands for a schedule that the fleet has never had. */
int64_t schedule_state_revision(const struct json *state);

/* The state that follows one with nothing pending, or NULL if there is nothing to decide yet. Then
 * `ret_due` is the time until which that stays so. `schedule` is NULL if the config lacks it. */
struct json *schedule_state_decide(const struct json *state, const struct schedule *schedule,
                                   const struct situation *situation, int64_t *ret_due);
/* The state that follows once all that was pending is done. */
struct json *schedule_state_settle(const struct json *state);
