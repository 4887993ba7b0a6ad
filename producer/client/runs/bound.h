/* A request as it goes to a topic that is bound to a unit: the record is the bare `input`, and the
 * topic's policy says all the rest. No I/O happens here, and every error is ERR_USAGE. */
#pragma once

#include "shared/policy/policy.h"

/* Fails if a flag asks for what such a record cannot carry. */
int bound_check_flags(const struct policy *policy, const struct settings *settings,
                      struct error *err);

/* Writes the record's value. Fails unless a worker would run from it just what `request` asks for.
 * The request may leave its `unit` out. Its `run_id` and `dry_run` are for the caller to send as
 * headers. */
int bound_encode(const struct policy *policy, const struct json *request, struct buffer *value,
                 struct error *err);
