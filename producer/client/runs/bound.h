/* A request as it goes to a topic that is bound to a unit: the record is the bare `input`, and the
 * topic's policy says all the rest. No I/O happens here, and every error is ERR_USAGE. */
#pragma once

#include "shared/policy/policy.h"

/* Puts before the message in `err` that the topic is bound to its units. Returns -1. */
int bound_refuse(const struct policy *policy, struct error *err);

/* The record that a request becomes. Zeroed, it is empty. */
struct bound_input {
    struct buffer value;
    int64_t delay_ms; /* That of its route. */
};

/* Fails unless a worker would run from the record just what `request` asks for. The request's
 * `input` is the value as the topic's `format` decodes it, and `key` is the Kafka key, or NULL. The
 * request may leave its `unit` out. Its `run_id` and `dry_run` are for the caller to send as
 * headers. */
int bound_encode(const struct policy *policy, const struct json *request, const char *key,
                 struct bound_input *ret_input, struct error *err);
