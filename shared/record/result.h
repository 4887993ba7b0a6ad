/* A result: the value of a record on a results topic, as a JSON tree. */
#pragma once

#include "shared/base/error.h"
#include "shared/format/json.h"

#define RESULT_SCHEMA "runfleet.result/1"

/* In the message of a run that came up against a limit, whatever its status. */
#define RESULT_LIMIT_MET "run met its limit of"

enum result_status {
    RESULT_SUCCEEDED,
    RESULT_FAILED,
    RESULT_TIMED_OUT,
    RESULT_REJECTED,
    RESULT_CANCELLED,
    RESULT_AMBIGUOUS,
    RESULT_STATUS_COUNT,
};

/* Ended by NULL. */
extern const char *const result_status_names[RESULT_STATUS_COUNT + 1];

/* A result that has every field, in their order, and says that nothing went wrong. */
struct json *result_new(void);

/* Sets `status`, `reason` and `message`. */
void result_set_verdict(struct json *result, const struct error *verdict);

/* What decides between two verdicts on one run. */
struct standing {
    int64_t time_ms;
    int64_t attempt;
    bool is_ambiguous;
};

/* Whether `one` replaces `other`. The newer verdict wins, but a definite verdict beats an ambiguous
 * one of the same or an earlier attempt. */
bool result_supersedes(struct standing one, struct standing other);

/* The longest start of a text that takes at most `room` bytes as JSON, besides its quotes. */
struct slice result_stream_prefix(struct slice text, size_t room);
/* Likewise, the longest end. */
struct slice result_stream_suffix(struct slice text, size_t room);

/* Makes the compact text of a result at most `limit` bytes long. The streams give way first, and
 * are flagged as truncated. Then go `files` and `output`, and a success becomes ERR_COLLECT_FAILED
 * or ERR_OUTPUT_TOO_LARGE. Last go the labels, the command and the key. Gives that text. */
struct buffer result_fit(struct json *result, size_t limit);
