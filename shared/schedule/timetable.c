#include "shared/schedule/timetable.h"

/* The first moment from `from` on that `period` gives rise to, or ZONE_LATEST. */
static int64_t first_in(const struct timetable *timetable, struct zone_period period, int64_t from)
{
    const struct cron *cron = &timetable->cron;
    int64_t old_offset = period.begins == ZONE_EARLIEST
                             ? period.offset
                             : zone_period(timetable->zone, period.begins - 1).offset;
    int64_t jump = period.offset - old_offset;
    if (jump < 0 && from < period.begins - jump && !cron_keeps_rhythm(cron, -jump))
        from = period.begins - jump;

    int64_t first = cron_next(cron, from + period.offset) - period.offset;
    if (from < period.begins + jump) {
        int64_t jumped_over = cron_next(cron, from + old_offset) - old_offset;
        if (jumped_over < period.begins + jump && jumped_over < first)
            first = jumped_over;
    }
    return first < period.ends ? first : ZONE_LATEST;
}

int64_t timetable_next(const struct timetable *timetable, int64_t time)
{
    for (int64_t from = time + 1;;) {
        struct zone_period period = zone_period(timetable->zone, from);
        int64_t first = first_in(timetable, period, from);
        if (first < ZONE_LATEST)
            return first;
        from = period.ends;
    }
}

/* A binary search. The answer always lies from `after` to `until`. */
int64_t timetable_last(const struct timetable *timetable, int64_t after, int64_t until)
{
    while (after < until) {
        int64_t middle = after + (until - after) / 2;
        int64_t next = timetable_next(timetable, middle);
        if (next <= until)
            after = next;
        else
            until = middle;
    }
    return after;
}
