/* Time in milliseconds: monotonic for deadlines, UTC for records. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define NS_PER_SECOND INT64_C(1000000000)
#define MS_PER_SECOND INT64_C(1000)
#define MS_PER_HOUR (3600 * MS_PER_SECOND)
#define MS_PER_DAY (24 * MS_PER_HOUR)

/* Such as 2026-01-31T12:00:00.000Z. */
struct timestamp {
    char text[32];
};

int64_t clock_monotonic_us(void);
int64_t clock_monotonic_ms(void);
int64_t clock_unix_ms(void);
void clock_sleep_ms(int64_t duration_ms);

struct timestamp clock_format(int64_t unix_ms);

/* Reads YYYY-MM-DD, optionally followed by T or a space, HH:MM[:SS[.fraction]] and Z or an
 * offset. Without a zone it is UTC; `ret_has_zone` may be NULL. */
bool clock_parse(const char *text, int64_t *ret_unix_ms, bool *ret_has_zone);
