/* Tells Redis that a guarded run is using its Kafka key; see kept.h.
 *
 * A guarded run goes on even if its worker loses the partition. The next owner may then have to
 * repeat an unguarded run of the same key, and the lease makes that run wait. So only a partition
 * that has unguarded runs with keys takes these leases. */
#pragma once

#include <stdbool.h>

#include "worker/core/step.h"

/* Whether the run must not start before key_lease_take() has succeeded. */
bool key_lease_is_missing(const struct run *run);
/* `then` has to check whether the lease is still missing. */
struct next key_lease_take(struct run *run, run_step *then);
/* These two do nothing for a run that has no lease. */
void key_lease_renew(const struct run *run);
void key_lease_end(struct run *run);
