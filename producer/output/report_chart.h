/* Runs over time by status, as stacked bars in SVG. It shows no text of any user's. */
#pragma once

#include "shared/format/json.h"

/* `timeline` is a tally's, and has a step at least. */
void chart_write(struct buffer *out, const struct json *timeline);
