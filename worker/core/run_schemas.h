/* The schemas that a run decodes its record with, on a topic with the format `registry`. A run gets
 * them from the cache before it is admitted, and holds them to the end of its attempt. So it may
 * decode on any thread, and a second time with the same outcome, whatever the cache does. */
#pragma once

#include "shared/policy/binding.h"
#include "worker/core/step.h"

struct engine;

/* True if the run has the schemas that its record names. Otherwise run_schemas_wait() follows. */
bool run_schemas_take(struct run *run);
/* Waits without a slot, and goes on at admit_begin(). This may park the run. */
run_step run_schemas_wait;
/* The binding to decode the run's record with. It lasts for the attempt. */
const struct binding *run_schemas_binding(const struct run *run);
/* For a run whose record has failed to decode. True if it must be admitted again first, as the
 * fault may be that of an outdated schema. */
bool run_schemas_doubt(struct run *run);
void run_schemas_done(struct run *run);

/* Whether a run waits for a schema, and all the others do so too or have only their results left to
 * publish. */
bool engine_awaits_only_schemas(const struct engine *engine);
