#include "worker/core/schedule_state.h"

#include "shared/base/text.h"
#include "shared/record/tick.h"

/* The year 10000, in Unix seconds. */
#define END_OF_TIME INT64_C(253402300800)

static bool is_time(const struct json *value)
{
    return json_integer(value, -1) >= 0 && json_integer(value, -1) < END_OF_TIME;
}

static bool is_sound_pending(const struct json *pending)
{
    JSON_FOR_EACH(event, json_get(pending, "events"))
        if (!json_get_string(event, "event"))
            return false;
    JSON_FOR_EACH(time, json_get(pending, "ticks"))
        if (!is_time(time) || !json_get_string(pending, "topic") ||
            json_type(json_get(pending, "request")) != JSON_OBJECT)
            return false;
    return !pending || json_first(json_get(pending, "events"));
}

struct json *schedule_state_read(struct slice bytes)
{
    AUTO_JSON struct json *state = NULL;
    if (json_parse_record(bytes, &state, &(struct error){ 0 }) < 0 ||
        !text_equal(json_get_string(state, "schema"), SCHEDULE_STATE_SCHEMA) ||
        !json_get_string(state, "name") || schedule_state_revision(state) <= 0 ||
        schedule_state_revision(state) == INT64_MAX || !is_time(json_get(state, "through")) ||
        !is_sound_pending(json_get(state, "pending")))
        return NULL;
    return TAKE(state);
}

int64_t schedule_state_revision(const struct json *state)
{
    return json_integer(json_get(state, "revision"), 0);
}

struct json *schedule_state_settle(const struct json *state)
{
    struct json *next = json_new_object();
    json_put_string(next, "schema", SCHEDULE_STATE_SCHEMA);
    json_put_integer(next, "revision", schedule_state_revision(state) + 1);
    return json_put_copies(next, state, "name", "cron", "zone", "through", NULL);
}

static struct json *begin_decision(const struct json *state, int64_t through)
{
    struct json *next = schedule_state_settle(state);
    json_put_integer(next, "through", through);
    json_add(json_add(next, "pending", json_new_object()), "events", json_new_array());
    return next;
}

static struct json *add_event(struct json *next, const char *name)
{
    struct json *event = json_append(json_at(next, "/pending/events"), json_new_object());
    json_put_string(event, "event", name);
    json_put_string(event, "schedule", json_get_string(next, "name"));
    return event;
}

/* A schedule that is new, changed or removed. Its ticks count from now on. */
static struct json *redefine(const struct json *state, const struct schedule *schedule, int64_t now)
{
    int64_t through = json_integer(json_get(state, "through"), 0);
    struct json *next = begin_decision(state, through > now ? through : now);
    if (schedule)
        json_put_string(next, "name", schedule->name);
    json_put_string(next, "cron", schedule ? schedule->line : NULL);
    json_put_string(next, "zone", schedule ? schedule->zone_name : NULL);
    struct json *event = add_event(next, "schedule_changed");
    json_put_copies(event, next, "cron", "zone", NULL);
    json_put_string(event, "since", tick_format(json_integer(json_get(next, "through"), 0)).text);
    return next;
}

static void skip_ticks(struct json *next, const char *cause, int64_t first, int64_t last)
{
    struct json *event = add_event(next, "ticks_skipped");
    json_put_string(event, "cause", cause);
    json_put_string(event, "first_tick", tick_format(first).text);
    json_put_string(event, "last_tick", tick_format(last).text);
}

static void fire_ticks(struct json *next, const struct schedule *schedule, int64_t first,
                       int64_t last)
{
    struct json *pending = json_get(next, "pending");
    json_put_string(pending, "topic", schedule->topic);
    json_add(pending, "request", json_copy(schedule->request));
    json_put_boolean(pending, "is_ordered", schedule->overlap != OVERLAP_ALLOW);
    struct json *ticks = json_add(pending, "ticks", json_new_array());
    for (int64_t time = first; time <= last; time = timetable_next(&schedule->timetable, time)) {
        AUTO_FREE char *run_id = tick_run_id((struct tick){ schedule->name, time });
        json_append(ticks, json_new_integer(time));
        struct json *event = add_event(next, "tick_fired");
        json_put_string(event, "tick", tick_format(time).text);
        json_put_string(event, "run_id", run_id);
        json_put_string(event, "topic", schedule->topic);
    }
}

/* Decides on the ticks after `through` and up to `newest`, of which there is at least one. */
static struct json *decide_ticks(const struct json *state, const struct schedule *schedule,
                                 const struct situation *situation, int64_t newest)
{
    const struct timetable *timetable = &schedule->timetable;
    int64_t through = json_integer(json_get(state, "through"), 0);
    int64_t oldest = timetable_next(timetable, through);
    bool is_late = situation->now - newest > TICK_GRACE_SECONDS;
    bool is_made_up = is_late || newest <= situation->in_charge_since;
    bool takes_all = schedule->missed == MISSED_ALL && (is_made_up || oldest < newest);
    bool is_dropped = schedule->missed == MISSED_SKIP && is_late;
    bool overlaps = schedule->overlap == OVERLAP_SKIP && situation->has_unfinished_tick &&
                    !takes_all && !is_dropped;
    /* After an outage the last tick may only seem to run, until its lease is over. So a tick that
     * is made up waits for it, until the next tick takes its place. */
    if (overlaps && is_made_up)
        return NULL;

    int64_t first_kept = newest;
    for (int kept = 1; takes_all && kept < MADE_UP_TICKS_MAX && first_kept > oldest; kept++)
        first_kept = timetable_last(timetable, through, first_kept - 1);

    struct json *next = begin_decision(state, newest);
    if (is_dropped) {
        skip_ticks(next, "missed", oldest, newest);
        return next;
    }
    if (oldest < first_kept)
        skip_ticks(next, "missed", oldest, timetable_last(timetable, through, first_kept - 1));
    if (overlaps)
        skip_ticks(next, "overlap", newest, newest);
    else
        fire_ticks(next, schedule, first_kept, newest);
    return next;
}

struct json *schedule_state_decide(const struct json *state, const struct schedule *schedule,
                                   const struct situation *situation, int64_t *ret_due)
{
    *ret_due = END_OF_TIME;
    if (!text_equal(json_get_string(state, "cron"), schedule ? schedule->line : NULL) ||
        !text_equal(json_get_string(state, "zone"), schedule ? schedule->zone_name : NULL))
        return redefine(state, schedule, situation->now);
    if (!schedule)
        return NULL;

    int64_t through = json_integer(json_get(state, "through"), 0);
    *ret_due = timetable_next(&schedule->timetable, through);
    if (*ret_due > situation->now)
        return NULL;
    *ret_due = situation->now + 1;
    return decide_ticks(state, schedule, situation,
                        timetable_last(&schedule->timetable, through, situation->now));
}
