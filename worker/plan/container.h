/* The parts of a plan, and of its result, that are about its container. No I/O happens here. */
#pragma once

#include "worker/plan/compile.h"

/* Comes last, when the plan has all its steps and mounts. */
int container_compile(const struct order *order, struct plan *plan, struct error *err);

/* Adds to a result's `sandbox`, and corrects it. */
void container_describe(const struct plan *plan, const struct sandbox_end *end,
                        struct json *sandbox);
