/* Shows what each unfinished record waits for, so that `status` can tell of records without runs.
 * shared/record/waits.h has the format.
 *
 * A survey walks all ledgers, a stretch in each turn of the loop. The more records and spans it has
 * found, the longer it rests before the next. */
#pragma once

#include "shared/crypto/digest.h"
#include "shared/record/waits.h"
#include "worker/loop/task.h"

/* The spans of all partitions. Records past that are left out. */
#define SURVEY_BYTES_MAX (2 * MIB)
#define SURVEY_REST_MS_MAX 10000

struct engine;

struct survey {
    struct task task;
    struct digest shown; /* Of the last list, or "" if that was empty. */
    int64_t shown_ms;

    /* The rest belongs to the survey that is under way. */
    struct json *rows; /* NULL between two surveys. */
    size_t entries, bytes;
    char *topic; /* With `number`, the partition at which the last turn has stopped. */
    int32_t number;
    int64_t offset; /* The first of that partition that is not in `spans`. */
    int64_t end;    /* Of the records that the partition had when they were last walked. */
    struct spans spans;
};

/* Keeps the list fresh for as long as there are unfinished records. Call it now and then as well,
 * for waits that begin without a run. */
void survey_soon(struct engine *engine);
void survey_done(struct survey *survey);
