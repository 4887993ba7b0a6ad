/* The plan of a `code` request, and what its outcome means. No I/O happens here. */
#pragma once

#include "shared/record/code.h"
#include "worker/plan/compile.h"

/* Adds the step that writes a script. `index` tells a plan's scripts apart. */
void blocks_add_script(const struct plan_spec *spec, struct plan *plan, enum language language,
                       size_t index, const char *code);
/* Adds the command that runs it. */
struct step *blocks_add_command(const struct plan_spec *spec, struct plan *plan,
                                enum language language, size_t index, const char *directory);

int blocks_compile(const struct plan_spec *spec, struct plan *plan, struct error *err);

/* Fills in a result's verdict, output and streams, once the first block has started. */
void blocks_write(const struct plan *plan, const struct outcome *outcome,
                  const struct secrets *secrets, struct json *result);
