/* The records of the pauses topic, and the set of paused topics that they add up to.
 *
 * A record's key is the topic that it pauses or resumes, so compaction keeps the newest for each.
 * A resumption is a record too, as Kafka would delete a tombstone that a worker has yet to read.
 * Only partition 0 counts. schemas/pause.schema.json has the fields. */
#pragma once

#include "shared/base/map.h"
#include "shared/format/json.h"
#include "shared/record/kafka_record.h"

#define PAUSE_SCHEMA "runfleet.pause/1"

/* Zeroed, no topic is paused. */
struct pauses {
    struct map by_topic; /* Of struct json: the record that has paused it. */
};

/* `reason` may be NULL. */
struct json *pause_record_new(const char *topic, bool is_paused, const char *operator_name,
                              const char *reason, int64_t unix_ms);

/* Applies a record of the pauses topic. Gives the topic that this has paused or resumed, for the
 * caller to free; or NULL if it has changed no topic's state, or is not a pause record. */
char *pauses_apply(struct pauses *pauses, const struct kafka_record *record);
/* The record that has paused `topic`, with its "time", "operator" and "reason"; or NULL. */
const struct json *pauses_find(const struct pauses *pauses, const char *topic);
void pauses_done(struct pauses *pauses);
