/* How tenants share a worker: the weights, reservations and memory that a seed chooses, the checks
 * on them, and their scenarios. */
#pragma once

#include "tests/sim/job.h"

/* What the open sandboxes of one worker take. */
struct usage {
    int slots[ROUTE_COUNT];
    int64_t memory_bytes;
};

/* Changes the setup. Without this call, all weights are 1, and memory is never short. */
void sharing_choose(void);
/* The same config with each route's weight and reserved slots. The caller frees it. */
char *sharing_add_to_config(const char *config);
void check_usage(const struct process *process, const struct usage *usage);
/* Call it when an attempt ends. */
void sharing_note_end(const struct attempt *attempt);

void prepare_shares(void);
void verify_shares(void);
void prepare_quiet_tenant(void);
void prepare_reserved_slot(void);
void prepare_large_run(void);
