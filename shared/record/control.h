/* The records of the control topic, by which operators speak to every worker and to each other. */
#pragma once

#include "shared/format/json.h"

#define CONTROL_SCHEMA "runfleet.control/1"
#define CONTROL_BYTES_MAX (8 * KIB)
#define REASON_BYTES_MAX 400

/* Has "run_id", and may have "tenant" and "reason". */
#define CONTROL_CANCEL "cancel"
/* Has "run_id", and "letter": what dead_letter_name() gives. */
#define CONTROL_REDRIVE "redrive"

/* A record to add the action's own fields to. */
struct json *control_new(const char *action, const char *run_id, const char *operator_name);
/* Gives NULL unless the bytes are a record of that action. */
struct json *control_read(struct slice bytes, const char *action);
