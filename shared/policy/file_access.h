/* Where a request may put files, and which it may take. No I/O happens here.
 *
 * A file beside a program can take it over: Python imports a json.py from there, and git runs its
 * hooks. So whoever may place files freely among a unit's has all of that unit's rights. */
#pragma once

#include "shared/policy/policy.h"
#include "shared/unit/unit.h"

/* Whether the request may put files anywhere in the workspace: true if that gives the sender no new
 * rights, or the unit's author accepts it. Otherwise files may go only to work/inputs. `unit` may
 * be NULL. */
bool file_access_is_free(const struct policy *policy, const struct request *request,
                         const struct unit *unit);

/* Fails with ERR_FILES_NOT_ALLOWED or ERR_MOUNT_NOT_ALLOWED. */
int file_access_admit(const struct policy *policy, const struct request *request,
                      const struct unit *unit, struct error *err);
