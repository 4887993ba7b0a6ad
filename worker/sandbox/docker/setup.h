/* What is done in a container before its first step. Both block, and every error means that nothing
 * has run. */
#pragma once

#include "worker/sandbox/docker/layout.h"
#include "worker/sandbox/docker/relay.h"

/* The engine mounts by path, after the check, so a path could have changed. Asks the guest what was
 * mounted. Returns 1 if every mount is what was checked, 0 if that cannot be told, or -1. */
int setup_confirm_mounts(struct tunnel *tunnel, const struct layout *layout, struct error *err);

/* Copies the layout's tree to /workspace. */
int setup_workspace(struct tunnel *tunnel, struct worker_link *worker, const struct layout *layout,
                    struct error *err);
