/* Prints what is wrong with a unit, a problem a line, to standard output. */
#pragma once

#include "shared/format/problems.h"
#include "shared/settings/output_table.h"

void problems_print(const struct problems *problems, bool as_json);
