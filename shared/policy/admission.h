/* Whether a policy lets a request run. Each refusal has its own error code. */
#pragma once

#include "shared/policy/policy.h"
#include "shared/unit/unit.h"

#define SHELL_PROGRAM "/bin/sh"

/* Fails with ERR_INVALID_REQUEST for a record of RECORD_UNREADABLE. */
int admit_form(const struct kafka_record *record, struct error *err);
/* Fails with ERR_TENANT_MISMATCH if the record names another tenant than the policy has. */
int admit_tenant(const struct policy *policy, const struct kafka_record *record, struct error *err);

/* The key that a request runs under, which is never NULL. The caller frees it. */
char *admit_idempotency_key(const struct policy *policy, const struct request *request,
                            const char *run_id);
/* The unit that an `inline` request stands for, for the caller to free. */
int admit_make_inline_unit(const struct request *request, struct unit **ret_unit,
                           struct error *err);

/* Zeroth's four checks, in its order: runtime, command, a trusted digest, that it matches. */
int admit_manifest(const struct policy *policy, const struct manifest *manifest,
                   const char *trusted_digest, struct error *err);

/* The checks that come before the unit is looked up, so that a refusal tells nothing about units.
 */
int admit_kind(const struct policy *policy, const struct request *request, struct error *err);

/* The remaining checks. `unit` is NULL for `exec`, `code` and `tool`. */
int admit_request(const struct policy *policy, const struct request *request,
                  const struct unit *unit, struct error *err);
