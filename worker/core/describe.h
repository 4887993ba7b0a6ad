/* The JSON that tells of a run: its result, its audit events, and what its receipt shows operators.
 * These touch only the run, so any thread that has the run may call them. The caller frees what
 * they return. */
#pragma once

#include "shared/format/json.h"

struct run;

/* An audit event with the fields that identify the run. */
struct json *describe_event(const struct run *run, const char *name);
/* The `finished` event for a result, whose `bytes` are what will be published. */
struct json *describe_finished(struct run *run, const struct json *result, struct slice bytes);
/* What a claim stores in the receipt. */
char *describe_operation(const struct run *run);
void describe_cancellation(const struct run *run, struct error *ret_verdict);

/* The result of the run's own outcome or refusal. Takes over `judged`, which is NULL or already has
 * the outcome's verdict. */
struct json *describe_result(struct run *run, struct json *judged);
/* The result that a receipt has stored. NULL if that is damaged, or is for other files. */
struct json *describe_replay(const struct run *run, struct slice stored, struct error *ret_refusal);
/* These add to a result: what ties it to its request, and what became of its workspace. */
void describe_request(const struct run *run, struct json *result);
void describe_workspace(const struct run *run, struct json *result);
