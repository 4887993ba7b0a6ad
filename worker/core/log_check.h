/* Makes sure that what a partition delivers goes on from what it delivered before.
 *
 * Whenever fetching was interrupted, the log may have been replaced meanwhile. So reading starts
 * again at the newest sample of the partition's position, and nothing counts until that has come
 * back unchanged. */
#pragma once

#include "worker/core/position.h"

enum reading {
    READING_STOPPED,  /* Whatever still arrives is dropped. */
    READING_RESTING,  /* The same, for a partition that has had nothing new. */
    READING_WOKEN,    /* After a rest. It is checked only if it has something new. */
    READING_DOUBTED,  /* Its next fetch shows whether the log still reaches back to the sample. */
    READING_CHECKING, /* The sample is to come next. */
    READING_SAMPLING, /* It lacks a recent sample, and reads finished records to get one. */
    READING_ON,
};

/* Zeroed, it is stopped. */
struct check {
    enum reading reading;
    struct position position;
    bool has_passed;      /* At least once, so the position is known to be of this log. */
    bool has_looked_back; /* For a sample, which is tried once. */
};

/* What a partition has delivered: a record, or else the news that it ends at `offset`. */
struct arrival {
    const struct kafka_record *record;
    int64_t offset;
    int64_t first_offset; /* The oldest that the log has, or -1 if that is unknown. */
    int64_t unix_ms;
    /* An earlier owner's notes are in force. They hold only while the position reaches their end,
     * so a record that is read again must not take the position back. */
    bool is_under_notes;
};

enum check_move {
    CHECK_IGNORE,
    CHECK_TAKE,    /* The record follows what came before. */
    CHECK_SEEK,    /* Drop the record, and read from check_seek_offset(). */
    CHECK_SEARCH,  /* The log may have changed. Reading has stopped. */
    CHECK_CHANGED, /* The log has changed. Reading has stopped. */
};

/* Starts reading, or starts it again, which then goes on from check_seek_offset(). */
void check_start(struct check *check, int64_t first_offset);
/* `next_offset` is where the partition's unread records begin, or -1 if that is unknown. */
int64_t check_seek_offset(const struct check *check, int64_t next_offset, int64_t first_offset);
enum check_move check_judge(struct check *check, int64_t next_offset,
                            const struct arrival *arrival);
bool check_is_stopped(const struct check *check);
