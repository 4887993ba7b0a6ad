/* The folders out, runs, skills and work, and the variables that name them. No I/O happens here.
 *
 * A program may want those names for something else, as `cc -o out` does, or need an empty
 * workspace, as `git clone URL .` does. So a folder is made only for a request that uses it. */
#pragma once

#include "worker/plan/compile.h"

/* Call it once the main steps have their other variables. A unit or a file tool gets nothing unless
 * the request says `"layout": true`. */
void layout_add(const struct plan_spec *spec, struct plan *plan);
