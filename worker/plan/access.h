/* The parts of a plan that give a run what it was admitted to: mounts, and its request's secrets.
 * No I/O happens here. */
#pragma once

#include "worker/plan/compile.h"

/* Adds the unit's mounts, then the request's. */
void access_add_mounts(const struct plan_spec *spec, struct plan *plan);

/* Sets the request's secrets in each step that runs its program, once those have all their other
 * variables; an agent has them on stdin instead. Fails with ERR_SECRET_NOT_ALLOWED if a name is
 * taken. */
int access_add_secrets(const struct plan_spec *spec, struct plan *plan, struct error *err);
