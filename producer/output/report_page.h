/* The report as one HTML page, which has no script and loads nothing. No I/O happens here. */
#pragma once

#include "shared/format/json.h"

/* `summary` is what audit_report() gives. */
struct buffer page_write(const struct json *summary);
