/* The audit events in which a worker says which policies it has. */
#pragma once

#include "worker/process/services.h"

/* Gives an event with the digest of each current policy. The caller frees it. */
struct json *worker_event_new(const char *name, const struct host *host,
                              const struct services *services);
/* Adds the policies, so that an auditor can read what a digest stands for, as far as they fit. */
void worker_event_add_policies(struct json *event, const struct host *host);
