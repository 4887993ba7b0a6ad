/* SCAN and SSCAN, without the repeats that Redis gives when a table is resized meanwhile. */
#pragma once

#include "shared/base/map.h"
#include "shared/redis/connection.h"

/* The caller sets `redis`, and either `pattern` or `set`. It remembers each name that it gave. */
struct redis_scan {
    struct redis *redis;
    const char *pattern; /* Of the keys that are wanted. */
    const char *set;     /* The key of the set whose members are. */

    struct strings names; /* Those of the last page that are new. */
    char *cursor;
    struct map seen;
};

/* Blocks. Fills `names` with the next page and returns 1, or returns 0 after the last. */
int redis_scan_next(struct redis_scan *scan, struct error *err);
void redis_scan_done(struct redis_scan *scan);
