/* A length of time as a flag gives it, such as 90s, 15m, 1.5h or 7d. */
#pragma once

#include <stdbool.h>

/* A number without a unit is in seconds. Gives whole milliseconds, which may not fit an integer. */
bool duration_parse(const char *text, double *ret_ms);
