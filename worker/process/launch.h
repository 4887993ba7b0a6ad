/* Starting the launcher with its own copy of what the policies grant, or joining a sidecar. */
#pragma once

#include "worker/process/host.h"
#include "worker/sandbox/grants.h"

/* The host has its policies, its store and its Python. Call it before any thread exists. */
int launch_backend(const struct settings *settings, struct host *host, struct error *err);
/* Adds all that the policies grant, as the backend that `settings` name must know it. */
int launch_list_grants(const struct settings *settings, const struct policies *policies,
                       struct grants *grants, struct error *err);
/* Whether any run or build may have a network. */
bool launch_grants_network(const struct policies *policies);
