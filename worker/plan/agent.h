/* The agent protocol: one JSON object on stdin, which alone holds the secrets, and an answer
 * between two markers on stdout. No I/O happens here. */
#pragma once

#include "worker/plan/compile.h"

#define AGENT_START_MARKER "---OPENJARVIS_OUTPUT_START---"
#define AGENT_END_MARKER "---OPENJARVIS_OUTPUT_END---"

/* Adds what the agent reads to `stdin_bytes`. Fails with ERR_INPUT_INVALID. */
int agent_write_input(const struct plan_spec *spec, struct buffer *stdin_bytes, struct error *err);

/* Gives {"content", "tool_results", "turns", "metadata"}, redacted, from the last pair of markers
 * that holds a JSON object. The time is linear in the output. Fails with ERR_AGENT_ERROR if the
 * answer says so, and otherwise with one of the ERR_OUTPUT_ codes. */
int agent_read_answer(const struct capture *stdout_capture, const struct secrets *secrets,
                      struct json **ret_output, struct error *err);
