/* The requests that a seed chooses, and the producer that sends them. */
#pragma once

#include "tests/sim/job.h"

/* Adds about that many jobs, of a mix and at a pace that the seed chooses. */
void workload_choose(int count);
/* Plans the sending of every job, and of the cancellations. Gives when the last is sent. */
int64_t workload_send(void);
