/* What the unfinished records of a worker's partitions wait for, as the worker shows it in Redis.
 * Most such records have no run, so they are known by their offsets. No I/O happens here.
 *
 *   {"schema", "worker", "time", "names": [null, "key", "slot"], "holds": {},
 *    "partitions": [{"topic", "partition", "first": 70, "spans": "ab900c", "singles": "c5b2",
 *                    "unread": "pause"}]}
 *
 * A span is a letter, which counts into "names" from "a", and its length in offsets if that is not
 * 1. So above, offsets 71 to 970 wait for their keys. A span passes over finished records, and a
 * name of null stands for runs that are under way. A single is a letter and an offset, and goes
 * before the spans: it is for a delayed request that is due, and whose record is long finished.
 * "unread", if it is there, holds for all offsets after the last span. "holds" is as in presence.h.
 * A sorted set holds the keys of these lists. */
#pragma once

#include "shared/base/buffer.h"
#include "shared/format/json.h"

#define WAITS_SCHEMA "runfleet.waits/1"
/* A list outlives a worker that dies, so it counts only while its worker has a pulse. */
#define WAITS_LIFETIME_MS 30000
#define SPAN_KINDS 26

/* Writes the spans of one partition. Zeroed, it has none. */
struct spans {
    struct buffer text, singles;
    int64_t first; /* The offset at which the first span begins. */
    int64_t start; /* The same for the last span, whose length is not written yet. */
    char letter;   /* Of the last span. */
};

/* `offset` is beyond all earlier ones, and `kind` is below SPAN_KINDS. */
void spans_add(struct spans *spans, int64_t offset, unsigned kind);
void spans_add_single(struct spans *spans, int64_t offset, unsigned kind);
size_t spans_size(const struct spans *spans);
/* Gives a row for "partitions", in which the last span ends before `end`. Empties `spans`. */
struct json *spans_finish(struct spans *spans, const char *topic, int32_t partition, int64_t end);
void spans_done(struct spans *spans);

/* The name that a list has for the record at `source`, which has "topic", "partition" and
 * "offset". NULL if the list does not say that this record waits. */
const char *waits_find(const struct json *list, const struct json *source);
