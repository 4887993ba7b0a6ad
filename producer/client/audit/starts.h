/* Finding the operations that a trail shows to have started more often than they may. Chains come
 * in any order, and some events twice. It keeps some 300 bytes for each start. No I/O happens here.
 */
#pragma once

#include "shared/audit/verify.h"
#include "shared/base/map.h"

/* Zeroed, it is empty. */
struct starts {
    struct map by_operation;
};

/* Takes each record that is evidence. */
void starts_take(struct starts *starts, const struct audit_entry *entry);
void starts_done(struct starts *starts);

/* Gives an array with a finding, as verdict_index.h has them, for each start that neither a permit
 * nor an idempotent unit explains. Only an idempotent unit is retried under a receipt. */
struct json *starts_find_repeats(const struct starts *starts);
