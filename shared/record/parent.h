/* How the run of one element of a `for_each` list names its parent: the record that holds the list.
 * No I/O happens here.
 *
 * Results and audit events have the member "parent". A dead letter or a deferred copy of an element
 * holds the whole record and the element's run id, and has the parent in its trailer, where no
 * sender can put it. Such a trailer has version 2 of its schema, so a release that knows no
 * elements refuses the record, and does not run all of it under the id of one element. */
#pragma once

#include "shared/format/json.h"
#include "shared/record/kafka_record.h"
#include "shared/record/request.h"

/* Zeroed, the run has no parent. */
struct parent {
    char run_id[REQUEST_ID_BYTES_MAX + 1]; /* The id that the record would have as a single run. */
    size_t index;                          /* Of the element, from 0. */
    size_t count;                          /* Of the list's elements. */
};

static inline bool parent_is_set(const struct parent *parent)
{
    return parent && parent->count > 0;
}

/* Gives no parent unless `run_id` is sound, and `index` lies below `count`. */
struct parent parent_of(const char *run_id, int64_t index, int64_t count);

/* Puts "parent": {"run_id", "index", "count"} into a result or an audit event; or, if there is no
 * parent, removes that member. */
void parent_describe(const struct parent *parent, struct json *object);
/* Reads that member of `object`. */
struct parent parent_from_json(const struct json *object);

/* `copy` is a dead letter or a deferred copy. Gives one that stands for only that element, or an
 * equal one if there is no parent. The caller frees it. */
struct kafka_record *parent_mark(const struct kafka_record *copy, const struct parent *parent);
/* `copy` must come from the dead-letter topic or the deferred topic. */
struct parent parent_from_trailer(const struct kafka_record *copy);
/* Whether `copy` has a sound trailer that names an element, in version 2 of `schema`. */
bool parent_trailer_is_sound(const struct kafka_record *copy, const char *schema);
