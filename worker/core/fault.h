/* Whose fault it is that a record of a bound topic did not start, and when to try it again. No I/O
 * happens here. */
#pragma once

#include <stdint.h>

#include "shared/base/error.h"

#define FAULT_WAIT_LEAST_MS 1000
/* The second is for a try that fetches, builds, or opens a sandbox, and so may be audited. */
#define FAULT_WAIT_LONGEST_MS 2000
#define FAULT_COSTLY_WAIT_LONGEST_MS 30000

/* True if the same record would start once an operator has mended the unit, the policy or the host.
 * A bound topic's record gives only the input and its key, so all else is the operator's. */
bool fault_is_operators(enum error_code code);

/* How long to wait for the next try of a fault that has lasted for `lasted_ms`. */
int64_t fault_wait_ms(int64_t lasted_ms, bool is_costly);
