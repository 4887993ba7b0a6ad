/* What the scenarios of a fleet are made of. Their jobs are sent at SEND_US, when the group has
 * settled. */
#pragma once

#include "tests/sim/faults.h"
#include "tests/sim/job.h"

#define SEND_US (3 * SECONDS)
#define SUCCEEDED "succeeded"

/* Each topic has one partition, and a lease lasts 3 s. */
void use_fleet(int workers);
void add_jobs(int count, struct job job);
struct job *add_run(enum job_kind kind, int key, int seconds, struct expectation expected);
/* Each runs once and has one result. */
void add_quick_runs(int count, int sent_seconds, int answered_seconds);
/* Without a `target`, the fault hits all workers. */
void strike(enum fault_kind kind, const struct job *target, int at_seconds, int for_seconds);
