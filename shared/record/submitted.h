/* Telling a request that was sent to a bound topic by mistake from that topic's input. */
#pragma once

#include "shared/record/kafka_record.h"

/* True for a record with HEADER_SUBMITTED. Also true for a valid request whose Kafka key is its own
 * `run_id`, unless a header gives it another: no stream of events looks like that by chance. */
bool record_is_submitted(const struct kafka_record *record);
