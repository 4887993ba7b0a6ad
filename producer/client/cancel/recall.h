/* The cancellations that workers remember, worked out from the control topic. Workers forget the
 * oldest past CANCELS_MAX or CANCELS_BYTES_MAX. This tells how many can be added before they forget
 * one whose request may still run. In doubt it counts too many. No I/O happens here. */
#pragma once

#include "shared/base/map.h"
#include "shared/format/json.h"
#include "shared/record/kafka_record.h"

/* A cancel by filters fills so much of the workers' memory at most. The rest is left to
 * cancellations by run id, which do not look, and to other operators who act at the same time. */
#define RECALL_SHARE_PERCENT 90

/* Zeroed, it is empty. */
struct recall {
    struct list by_age;
    struct map by_run_id;
    size_t bytes;
};

/* Takes the value of any record of the control topic, in their order. */
void recall_add(struct recall *recall, struct slice bytes);
void recall_done(struct recall *recall);

/* Whether workers remember a cancellation that is sure to stop this record. */
bool recall_covers(const struct recall *recall, const char *origin_topic, const char *run_id,
                   const struct kafka_record *record);
/* Whether `count` more cancellations of `bytes` in all stay within the share. */
bool recall_has_room(const struct recall *recall, size_t count, size_t bytes);
/* Notes that this record has no result yet, so that its cancellations are still needed. */
void recall_pin(struct recall *recall, const char *run_id, const struct kafka_record *record);
/* Stops counting the oldest cancellations, up to the first that is pinned. */
void recall_drop_spent(struct recall *recall);
