/* The id of the run that a record on a request topic stands for. */
#pragma once

#include "shared/crypto/digest.h"
#include "shared/format/json.h"
#include "shared/record/kafka_record.h"

/* On a request without a run_id, this header gives it one. So a redrive keeps its id. */
#define HEADER_RUN_ID "runfleet-run-id"

/* Whether `text` could be a run's id. */
bool run_id_is_sound(struct slice text);

/* The id of a record that states none. `value_digest` is that of its value. The caller frees it. */
char *run_id_derive(const struct kafka_record *record, const struct digest *value_digest);
/* The id of any record, which takes as long as decoding it. On a topic that `is_bound` to a unit, a
 * record is input, and so states none, unless it was submitted there by mistake. */
char *run_id_of(const struct kafka_record *record, bool is_bound);

/* The id of the run that a result causes on a topic that is bound to a unit. All results that tell
 * the same outcome of one operation give the same id. `verdict` is the run's `finished` event, and
 * `operation_key` is "" for a request that could not be read. */
struct token run_id_after(const struct json *verdict, const char *operation_key);
