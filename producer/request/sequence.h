/* JSON values one after another, as people save requests: a line each, pretty-printed, or as one
 * array. No I/O happens here, and every error is ERR_MALFORMED. */
#pragma once

#include "shared/format/json.h"

/* Its owner sets `text`, which is UTF-8, and zeroes the rest. */
struct sequence {
    struct slice text;
    size_t line; /* Where the last value, or the fault, starts. */

    size_t at, counted, line_start;
    size_t array_line; /* 0 outside an array. */
};

/* Gives 1 with a value, or 0 at the end. */
int sequence_next(struct sequence *self, struct json **ret_value, struct error *err);
