/* A stream as a model is shown it: whole if it is short, and otherwise its head and its tail, where
 * a build or a test run says how it ended. No I/O happens here. */
#pragma once

#include "worker/plan/plan.h"
#include "worker/plan/secrets.h"

/* Adds at most `room` bytes of the stream, as JSON counts them, and a line that marks the gap.
 * `clean` is the string that a result has for `capture`, and so is redacted already. */
void excerpt_add(struct buffer *text, const char *clean, const struct capture *capture,
                 const struct secrets *secrets, size_t room);
