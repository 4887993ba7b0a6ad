/* The plan of a `tool` request, and the text that answers it. No I/O happens here. */
#pragma once

#include "worker/plan/compile.h"

void tools_compile(const struct order *order, struct plan *plan);

/* Takes a result that has its verdict and streams, and adds the output. */
void tools_write(const struct plan *plan, struct json *result);
