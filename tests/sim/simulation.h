/* One simulation, from its seed to its verdict. */
#pragma once

#include "tests/sim/scenarios.h"

/* Fills in `report`, and returns only if all checks have passed. Everything is left as it is at the
 * end, so each simulation needs a process of its own. */
void simulate(const struct scenario *scenario, uint64_t seed);
