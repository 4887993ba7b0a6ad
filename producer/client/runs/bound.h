/* A request as it goes to a topic that is bound to a unit: the record is the bare `input`, and the
 * topic's policy says all the rest. No I/O happens here, and every error is ERR_USAGE. */
#pragma once

#include "shared/policy/policy.h"

/* Puts before the message in `err` that the topic is bound to its unit. Returns -1. */
int bound_refuse(const struct policy *policy, struct error *err);

/* Writes the record's value. Fails unless a worker would run from it just what `request` asks for.
 * The request may leave its `unit` out. Its `run_id` and `dry_run` are for the caller to send as
 * headers. */
int bound_encode(const struct policy *policy, const struct json *request, struct buffer *value,
                 struct error *err);
