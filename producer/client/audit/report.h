/* Verifies the audit trail, and sums its runs up. It blocks. */
#pragma once

#include "producer/client/audit/verification.h"

/* Gives what run_counts_describe() does, and "verdict", "made_at", "has_expired", "scope", "trail"
 * and "keys". `scope` is the caller's description of what was asked for, and is copied.
 * *ret_is_sound is false if the trail has a fault or no seal, or part of the period has expired. */
int audit_report(const struct fleet *fleet, const struct verification_options *options,
                 const struct filter *filter, const struct json *scope, struct json **ret_summary,
                 bool *ret_is_sound, struct error *err);
