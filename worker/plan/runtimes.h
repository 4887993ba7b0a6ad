/* Tells common runtimes what they cannot know of a sandbox. No I/O happens here. */
#pragma once

#include "worker/plan/plan.h"

/* Sizes the thread pools of every command by `cpu_cores`, and has Python write what it prints at
 * once, so that a kill loses none of it. Call it last: a variable that is set already stays. */
void runtimes_inform(struct plan *plan);
