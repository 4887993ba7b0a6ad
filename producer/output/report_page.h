/* The report as one HTML page, which has no script and loads nothing. No I/O happens here. */
#pragma once

#include "shared/format/json.h"

/* `summary` is a tally's, with "verdict", "made_at", "has_expired", "scope", "trail" and "keys". */
struct buffer page_write(const struct json *summary);
