/* The mounts and secrets that a run asks for, whether its unit or its request names them. No I/O
 * happens here. In each function `unit` may be NULL, and request_shed() must not have been called.
 */
#pragma once

#include "shared/policy/policy.h"
#include "shared/unit/unit.h"

/* Judges mounts by their text alone. Fails with ERR_MOUNT_NOT_ALLOWED or ERR_SECRET_NOT_ALLOWED. */
int access_admit(const struct policy *policy, const struct request *request,
                 const struct unit *unit, struct error *err);

/* Adds NAME=ref for each secret: the unit's, then the request's. */
void access_list_secrets(const struct request *request, const struct unit *unit,
                         struct strings *secrets);
bool access_has_secrets(const struct request *request, const struct unit *unit);

/* Whether the request itself gives the run a way to change the host, of which its unit's
 * `side_effect` knows nothing. */
bool access_can_write(const struct request *request);
