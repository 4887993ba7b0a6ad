/* A result: the value of a record on a results topic, as a JSON tree. */
#pragma once

#include "shared/base/error.h"
#include "shared/format/json.h"

#define RESULT_SCHEMA "runfleet.result/1"

/* A result that has every field, in their order, and says that nothing went wrong. */
struct json *result_new(void);

/* Sets `status`, `reason` and `message`. */
void result_set_verdict(struct json *result, const struct error *verdict);

/* Makes the compact text of a result at most `limit` bytes long. The streams give way first, and
 * are flagged as truncated. If `output` does not fit even without them, it goes, and a success
 * becomes ERR_OUTPUT_TOO_LARGE. Last go the labels, the command and the key. Gives that text. */
struct buffer result_fit(struct json *result, size_t limit);
