/* The options of a run's container, as `metadata.runfleet.container` and a policy's `container`
 * state them, and the grants that they need. Each function takes NULL for no container. No I/O
 * happens here. */
#pragma once

#include "shared/format/problems.h"
#include "shared/unit/policy.h"

/* Checks and normalises the options in place. Returns whether they are sound. */
bool container_review(struct json *container, const char *file, const char *pointer,
                      struct problems *problems);

bool container_wants_network(const struct json *container);
/* Whether a run in it could change something that outlasts the run, but for a network. */
bool container_leaves_traces(const struct json *container);

/* Checks a policy's `images` and `container_grants`. Fails with ERR_USAGE. */
int container_check_grants(const struct json *policy_document, struct error *err);
/* Fails with ERR_CONTAINER_NOT_ALLOWED unless the policy grants a unit's container. */
int container_admit(const struct json *container, const struct policy *policy, struct error *err);
