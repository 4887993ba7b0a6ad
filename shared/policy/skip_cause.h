/* Tells a person why a bound topic skips a record. The texts quote the record, so they are not for
 * a worker's log. No I/O happens here. */
#pragma once

#include "shared/policy/bound_record.h"

/* Adds the cause. If no route matches, the cause for each route follows. */
void skip_explain(const struct binding *binding, const struct bound_record *record,
                  struct strings *causes);
