/* Reads a file in place of a topic, for `once` and `topics preview --file`. No I/O happens here.
 *
 * On any topic a line may be a saved record (saved_record.h). Any other line is:
 *
 *   on a topic of requests   a request
 *   with `envelope: true`    an envelope, if it has `value`; otherwise a value alone, as below
 *   with `format: text`      the text
 *   with any other format    the value, as the JSON that the format decodes to */
#pragma once

#include "shared/policy/policy.h"
#include "shared/record/sequence.h"

/* The owner sets the first two fields, and zeroes the rest. */
struct record_file {
    const struct policy *policy;
    bool
        is_topic_named; /* The user chose the topic, so it also takes records saved from another. */

    struct sequence items;
    /* Of the record that was given last: the number of its first line, or the next that is free. It
     * is also the record's offset, unless the line states one. */
    int64_t line;
};

/* These two work as sequence_feed() and sequence_next() do. The caller frees the record. A line
 * that stands for no record gives one of RECORD_UNREADABLE. */
int record_file_feed(struct record_file *self, struct slice part, struct error *err);
int record_file_next(struct record_file *self, struct kafka_record **ret_record, struct error *err);
void record_file_done(struct record_file *self);
