/* The moments at which a cron line fires in a time zone, as Unix seconds. No I/O happens here.
 *
 * A time that the clocks jump over is read as if they had not moved yet, as in RFC 5545: 02:30
 * becomes 03:30. A time that the clocks show twice fires the first time. It fires again only if the
 * line would otherwise lose its rhythm, as an hourly one would. */
#pragma once

#include "shared/schedule/cron.h"
#include "shared/schedule/zone.h"

struct timetable {
    struct cron cron;
    struct zone *zone;
};

/* The first moment after `time`. */
int64_t timetable_next(const struct timetable *timetable, int64_t time);
/* The last moment after `after` and up to `until`, or `after` if there is none. It takes a few
 * dozen steps, however many moments lie between. */
int64_t timetable_last(const struct timetable *timetable, int64_t after, int64_t until);
