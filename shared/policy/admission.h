/* Whether a policy lets a request run. Each refusal has its own error code. */
#pragma once

#include "shared/policy/policy.h"
#include "shared/unit/unit.h"

#define SHELL_PROGRAM "/bin/sh"

/* Zeroth's four checks, in its order: runtime, command, a trusted digest, that it matches. */
int admit_manifest(const struct policy *policy, const struct manifest *manifest,
                   const char *trusted_digest, struct error *err);

/* The checks that come before the unit is looked up, so that a refusal tells nothing about units.
 */
int admit_kind(const struct policy *policy, const struct request *request, struct error *err);

/* The remaining checks. `unit` is NULL for `exec`, `code` and `tool`. */
int admit_request(const struct policy *policy, const struct request *request,
                  const struct unit *unit, struct error *err);
