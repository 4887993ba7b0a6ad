/* The records of the control topic, by which operators speak to every worker and to each other. */
#pragma once

#include "shared/format/json.h"
#include "shared/record/kafka_record.h"

#define CONTROL_SCHEMA "runfleet.control/1"
#define CONTROL_BYTES_MAX (8 * KIB)
#define REASON_BYTES_MAX 400
/* Past either, a worker forgets the oldest cancellations. */
#define CANCELS_MAX 100000
#define CANCELS_BYTES_MAX (32 * MIB)

/* Has "run_id", and may have "reason", and either "tenant" or "topic". */
#define CONTROL_CANCEL "cancel"
/* Has "run_id", and "letter": what dead_letter_name() gives. */
#define CONTROL_REDRIVE "redrive"

/* A record to add the action's own fields to. */
struct json *control_new(const char *action, const char *run_id, const char *operator_name);
/* Gives NULL unless the bytes are a record of that action. */
struct json *control_read(struct slice bytes, const char *action);
/* Whether an operator has sent the record again after the cancellation, which overrules that. */
bool control_is_overruled(const struct json *cancellation, const struct kafka_record *record);
