/* A snapshot as lines for a window. No I/O happens here. */
#pragma once

#include "shared/format/json.h"

/* At most `height` lines of at most `width` cells, without control characters. */
struct strings screen_lines(const struct json *snapshot, int height, int width);
