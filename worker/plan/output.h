/* How a unit's output is read from what it left, in each output mode. */
#pragma once

#include "shared/unit/manifest.h"
#include "worker/plan/plan.h"

#define OUTPUT_FILE_NAME "zeroth-output.json"

/* `source` is the standard output, or in the mode that has one, the file. Gives any JSON value of
 * up to `depth_max` levels. Fails with ERR_OUTPUT_UNREADABLE, or with ERR_OUTPUT_TOO_LARGE if the
 * source is not whole. */
int output_extract(enum output_mode mode, const struct capture *source, int64_t exit_code,
                   int depth_max, struct json **ret_output, struct error *err);
