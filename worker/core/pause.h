/* Keeps the runs of a paused topic from starting. They wait in the topic's line, before their
 * admission. A run that was admitted before the pause goes back there at its next step. */
#pragma once

#include "worker/core/step.h"

/* Whether the run's topic is paused. A cancelled run goes on to its result all the same. */
bool pause_applies_to(const struct run *run);
/* Forgets the run's attempt, and begins the run again once its topic is resumed. */
run_step pause_wait;
