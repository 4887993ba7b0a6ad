/* The parts of a plan, and of its result, that are about its container. No I/O happens here.
 *
 * A sandbox_spec's `container` is {"options", "tenant", "may_be_root"}. The options lack those that
 * the plan itself carries out: `memory`, `cpus`, `env` and `volumes`. image.h may add
 * "asks_for_image" or "pin". */
#pragma once

#include "worker/plan/compile.h"

/* The unit's options, or else the policy's, or NULL. `unit` may be NULL. */
const struct json *container_of(const struct unit *unit, const struct policy *policy);

/* Comes last, when the plan has all its steps and mounts. */
int container_compile(const struct plan_spec *spec, struct plan *plan, struct error *err);

/* The options that a unit's build has, or NULL: none that reaches beyond the container, and no
 * limit of a run. The caller frees them. */
struct json *container_of_build(const struct unit *unit, const struct policy *policy);
void container_compile_build(const struct unit *unit, const struct policy *policy,
                             struct plan *plan);

/* Adds to a result's `sandbox`, and corrects it. */
void container_describe(const struct sandbox_end *end, struct json *sandbox);
