/* Runs over time by status, as stacked bars in SVG. It shows no text of any user's. */
#pragma once

#include "shared/format/json.h"

/* `timeline` is that of audit_report(), and has at least one step. */
void chart_write(struct buffer *out, const struct json *timeline);
