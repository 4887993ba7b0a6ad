/* A step that writes a small file costs a process, three pipes and a round trip to the sandbox. The
 * main step's own process can write it instead, once it is confined and before its program runs. */
#pragma once

#include "worker/plan/plan.h"

/* Turns the STEP_STAGE steps just before the main step into its `texts`, as far as they suit. */
void plan_fold_texts(struct plan *plan);
