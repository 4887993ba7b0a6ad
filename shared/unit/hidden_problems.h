/* A manifest's rules are checked only once all its fields have the right types. This finds the
 * broken rules that a wrong type hides, so that the author sees all problems at once. No I/O
 * happens here. */
#pragma once

#include "shared/format/json.h"
#include "shared/format/problems.h"

/* `problems` holds those that unit_new() has found in `document`, from the index `first` on. */
void hidden_problems_add(const struct json *document, const char *file, size_t first,
                         struct problems *problems);
