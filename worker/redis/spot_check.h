/* Old data that is loaded into a running Redis shows in its count of starts, but only to a worker
 * that has seen a higher one. So a worker that starts looks for the receipts of the newest runs on
 * the audit trail: a Redis that has gone back in time lacks those first. */
#pragma once

#include "shared/store/receipt/epoch.h"

/* Returns 1 if Redis lacks one of them, and 0 if not. Blocks. */
int spot_check_finds_loss(const struct epoch_homes *homes, struct error *err);
