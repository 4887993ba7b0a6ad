/* What has been found of the elements of one record with `for_each`, and what that adds up to. No
 * I/O happens here. */
#pragma once

#include "producer/client/runs/evidence.h"

/* Zeroed but for `whole`, it is empty. */
struct elements {
    const struct evidence *whole; /* What has been found under the record's own id. */
    size_t count;                 /* 0 unless the record is known to have elements. */
    int64_t counted_ms;           /* An id may be used twice, and then the later record counts. */
    struct element **by_index;    /* NULL for an element without a trace. */
};

void elements_done(struct elements *elements);

/* Each takes any record of its topic, after `whole` has taken it. */
void elements_take_audit(struct elements *elements, const struct kafka_record *record);
void elements_take_request(struct elements *elements, const struct kafka_record *record);
void elements_take_copy(struct elements *elements, const struct kafka_record *record);
/* Takes one worker's list of runs. */
void elements_take_live(struct elements *elements, struct slice list);

/* Gives NULL unless the element has a trace. */
struct evidence *elements_find(const struct elements *elements, size_t index);
/* No older record can change the answer. INT64_MIN while an element is not accounted for. */
int64_t elements_seen_since(const struct elements *elements);

/* `answer` is what evidence_conclude() gives for the whole record. If that has elements, this puts
 * their state and their worst status there, and "elements": {"count", "by_status", "unfinished",
 * "unsuccessful"}. The two lists have {"run_id", "index", "state", "status", "reason", "waits_for"}
 * of each such element. */
void elements_conclude(const struct elements *elements, int64_t now_ms, struct json *answer);
