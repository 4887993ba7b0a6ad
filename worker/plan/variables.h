/* The layers of a command's environment, beneath its input. No I/O happens here. */
#pragma once

#include "shared/policy/policy.h"
#include "shared/unit/unit.h"
#include "worker/plan/secrets.h"

/* Sets those of the worker's own variables that the policy grants, and that the unit's
 * `allowed_env_keys` names if it has that. `unit` may be NULL. */
void variables_inherit(struct strings *environment, const struct strings *workers_own,
                       const struct policy *policy, const struct unit *unit);

/* Sets those of a manifest. With NULL for `secrets`, those that refer to one are left out. */
void variables_of_manifest(struct strings *environment, const struct manifest *manifest,
                           const struct secrets *secrets);

/* Sets each member of an object of strings. */
void variables_of_map(struct strings *environment, const struct json *map);
