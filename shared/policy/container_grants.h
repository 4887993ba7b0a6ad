/* Which container options need a grant from the policy. Each function takes NULL for no container,
 * and takes only options that have passed container_review(). No I/O happens here. */
#pragma once

#include "shared/policy/policy.h"
#include "shared/unit/container.h"

/* Adds an OPTION=VALUE for each option that widens access, except the image and `volumes`. */
void container_list_needs(const struct json *container, struct strings *needs);
/* Whether one of the shell patterns matches a need, or its option alone. */
bool container_is_granted(const struct strings *grants, const char *need);
/* Fails with ERR_CONTAINER_NOT_ALLOWED unless the patterns cover its image and its needs. */
int container_check(const struct json *container, const struct strings *images,
                    const struct strings *grants, struct error *err);

/* Checks a policy's `container_grants`. Fails with ERR_USAGE. */
int container_check_grants(const struct json *policy_document, struct error *err);
/* Fails with ERR_CONTAINER_NOT_ALLOWED unless the policy grants a unit's container, or for its
 * `volumes` with ERR_MOUNT_NOT_ALLOWED. */
int container_admit(const struct json *container, const struct policy *policy, struct error *err);
