/* What a simulation is about. Most seeds run `fleet` or `once`, in which the seed chooses
 * everything. The other scenarios fix the requests and the faults of one known race, and leave the
 * timing to the seed. */
#pragma once

#include <stdint.h>

struct scenario {
    const char *name;
    void (*prepare)(void); /* Changes the setup, adds jobs and plans faults. */
    void (*verify)(void);  /* What must hold at the end besides the guarantees. May be NULL. */
};

const struct scenario *scenario_of_seed(uint64_t seed);
/* NULL if there is none. */
const struct scenario *scenario_named(const char *name);
/* A name of NULL ends them. */
extern const struct scenario scenarios[];
