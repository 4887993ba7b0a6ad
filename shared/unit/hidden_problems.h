/* A manifest's rules are checked only once it has its shape. This finds the problems that a wrong
 * shape would so hide, to spare its author a second round. No I/O happens here. */
#pragma once

#include "shared/format/json.h"
#include "shared/format/problems.h"

/* `problems` holds those that unit_new() has found in `document`, from the index `first` on. */
void hidden_problems_add(const struct json *document, const char *file, size_t first,
                         struct problems *problems);
