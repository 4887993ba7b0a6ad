/* Prints what is wrong with a unit, a problem a line, to standard output. */
#pragma once

#include "producer/io/table.h"
#include "shared/format/problems.h"

void problems_print(const struct problems *problems, bool as_json);
