/* Whose fault it is that a run did not start, and when to try it again. */
#pragma once

#include <stdint.h>

#include "shared/base/error.h"

#define FAULT_OUTAGE_WAIT_MS 500 /* Between tries of a blob store that is away. */
#define FAULT_WAIT_LEAST_MS 1000
/* The second is for a try that fetches, builds, or opens a sandbox, and so may be audited. */
#define FAULT_WAIT_LONGEST_MS 2000
#define FAULT_COSTLY_WAIT_LONGEST_MS 30000

/* True if the same record would start once an operator has mended the unit, the policy or the host.
 * A bound topic's record gives only the input and its key, so all else is the operator's. */
bool fault_is_operators(enum error_code code);

/* Whether a failure to write was the disk's: it is full, too small, read-only or broken. */
bool fault_is_disks(const struct error *err);
/* Whether it was for lack of bytes or inodes, which removing cached trees may mend. */
bool fault_is_full_disk(const struct error *err);
/* Whether the files would not fit even the empty disk. */
bool fault_is_small_disk(const struct error *err);

/* The verdict on a run that has lost the lease of its workspace. */
void fault_describe_lost_lease(struct error *ret_verdict);

/* How long to wait for the next try of a fault that has lasted for `lasted_ms`. */
int64_t fault_wait_ms(int64_t lasted_ms, bool is_costly);
