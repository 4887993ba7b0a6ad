/* What the shim of native units, worker/sandbox/guest/native.py, says in place of an output. No I/O
 * happens here. */
#pragma once

#include "worker/plan/plan.h"
#include "worker/plan/secrets.h"

/* Fails with ERR_OUTPUT_INVALID if the output file, or the "error" of an answer, names a number
 * that JSON cannot hold. */
int native_check_output(const struct capture *file, const struct secrets *secrets,
                        struct error *err);
/* The same for one of a batch's outputs, which is redacted already. */
int native_check_batch_output(const struct json *output, struct error *err);
