/* What a unit with `batch` reads, and what its answer means for each request. No I/O happens here.
 *
 * The plan of a batch is compiled from any one of its requests, and gets its input just before it
 * is executed. */
#pragma once

#include "worker/plan/compile.h"

/* Of the entries of one batch. A request that is larger goes alone. */
#define BATCH_INPUT_BYTES_MAX (4 * MIB)
/* Of the answer to a batch. */
#define BATCH_OUTPUT_BYTES_MAX COLLECTED_BYTES_MAX
/* When a batch fails, each of its results has this much of the end of its stderr. */
#define BATCH_STDERR_BYTES_MAX KIB

/* Reads only `request`, `run_id`, `operation_key` and `tick` of the spec. Fails with
 * ERR_INPUT_INVALID. */
int batch_entry_write(const struct plan_spec *spec, struct batch_entry *entry, struct error *err);
size_t batch_entry_bytes(const struct batch_entry *entry);

/* The part of plan_compile() that is for a unit with `batch`. */
int batch_compile(const struct plan_spec *spec, struct plan *plan, struct error *err);
/* Gives the plan its input. A resident's plan has to be addressed afterwards. */
void batch_fill(struct plan *plan, struct token id, const struct batch_entry *const *entries,
                size_t count);

/* How deep the plan's answer may nest. A batch's own levels do not count against its outputs. */
int batch_answer_depth(const struct plan *plan);
/* `whole` is what verdict_write() has made of a batch of several requests; this changes it. Puts a
 * result for each request into `results`, for the caller to free. Gives false if the batch has
 * failed as a whole, which each result then says. Checking the outputs' contract may take long. */
bool batch_split(const struct plan *plan, const struct unit *unit, struct json *whole,
                 struct json **results);
/* Makes the verdict on a batch of one the result of its request. */
void batch_unwrap(const struct plan *plan, const struct unit *unit, struct json *result);
