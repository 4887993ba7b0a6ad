/* Detects old data that was loaded into a running Redis. The count of starts shows that only to a
 * worker that has seen a higher count. So a new worker looks up the receipts of the newest runs on
 * the audit trail: a Redis that has gone back in time lacks those first. */
#pragma once

#include "shared/store/receipt/epoch.h"

/* Returns 1 if Redis lacks one of those receipts, and 0 if not. Blocks. */
int spot_check_finds_loss(const struct epoch_homes *homes, struct error *err);
