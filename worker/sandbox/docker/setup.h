/* What is done in a container before its first step. Both block, and every error means that nothing
 * has run. */
#pragma once

#include "worker/sandbox/docker/layout.h"
#include "worker/sandbox/docker/relay.h"

/* The engine mounts by path, later than the check. So the guest looks at what it got. Returns
 * whether it could tell for every mount that this is what was checked, or -1. */
int setup_confirm_mounts(struct tunnel *tunnel, const struct layout *layout, struct error *err);

/* Copies the layout's tree to /workspace. */
int setup_workspace(struct tunnel *tunnel, struct worker_link *worker, const struct layout *layout,
                    struct error *err);
