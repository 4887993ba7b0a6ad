/* The `schedules` of the config. */
#pragma once

#include "shared/policy/policy.h"
#include "shared/schedule/timetable.h"
#include "shared/unit/catalog.h"

#define SCHEDULES_MAX 256
#define SCHEDULE_NAME_BYTES_MAX 100
#define SCHEDULE_REQUEST_BYTES_MAX (64 * KIB)

/* What becomes of a tick while an earlier one of its schedule is unfinished. */
enum overlap {
    OVERLAP_SKIP,
    OVERLAP_QUEUE,
    OVERLAP_ALLOW,
};

/* Which of the ticks that no worker was there to fire are made up. */
enum missed {
    MISSED_LATEST,
    MISSED_ALL,
    MISSED_SKIP,
};

/* Never changes once it is read. */
struct schedule {
    struct json *document; /* With its defaults. The pointers below lead into it. */
    const char *name, *line, *zone_name, *topic;
    const struct json *request; /* It names the unit, even on a topic that is bound to one. */
    struct timetable timetable;
    enum overlap overlap;
    enum missed missed;
};

/* Zeroed, it is empty. */
struct schedules {
    struct schedule *items;
    size_t count;
};

/* Reads the zones' files, so it blocks. Fails with ERR_USAGE, and names the place of the fault. */
int schedules_read(const struct settings *settings, const struct policies *policies,
                   struct schedules *schedules, struct error *err);
/* Fails in the same way if a request would be rejected. Only a worker can tell, as a command is not
 * given the flags of its policy. `catalog` is NULL if units may yet be published. */
int schedules_check_requests(const struct schedules *schedules, const struct policies *policies,
                             const struct catalog *catalog, struct error *err);
void schedules_done(struct schedules *schedules);
