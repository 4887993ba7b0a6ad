/* The workers, each of which is the real `runfleet-worker` from its command line on, and the
 * supervisor that replaces those that end. */
#pragma once

#include "shared/crypto/key.h"
#include "tests/sim/process.h"

/* Makes the key and the files that workers read. Call it once, before any simulation. */
void fleet_prepare(void);
/* It seals the audit trail and signs the units. */
const struct key *fleet_key(void);

/* Creates the topics, publishes the units, and starts the workers of the setup. */
void fleet_start(void);
/* Sends every worker SIGTERM, and replaces none. */
void fleet_stop(void);
/* Those that have not ended. */
int fleet_size(void);
struct process *fleet_worker(int index);
/* A process that stands for every worker, also for those that start later: they inherit its
 * outages and its mishaps. */
struct process *fleet_template(void);
void fleet_revoke(int version);

/* Starts `runfleet-worker once` with all jobs on its standard input. */
void fleet_start_once(void);
/* What it has printed. */
struct buffer fleet_once_output(void);
