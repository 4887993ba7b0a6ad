/* Chooses audit records. No I/O happens here. */
#pragma once

#include "shared/audit/entry.h"
#include "shared/base/strings.h"
#include "shared/format/json.h"

/* From `since_ms` up to, and without, `until_ms`. */
struct period {
    int64_t since_ms, until_ms;
};

#define ALL_TIME ((struct period){ INT64_MIN, INT64_MAX })

/* A record must match every list that is not empty. The lists are borrowed. */
struct filter {
    struct period period;
    struct strings run_ids; /* The id of a record with `for_each` stands for all its elements. */
    struct strings tenants, statuses, events;
    struct strings units; /* Each is ID or ID@VERSION. */
};

bool filter_admits(const struct filter *filter, const struct json *record);
/* The same test in two halves: the status, and everything else. */
bool filter_admits_status(const struct filter *filter, const char *status);
bool filter_admits_the_rest(const struct filter *filter, const struct json *record);

const char *record_unit_id(const struct json *record);
/* For an audit record or a result of an element: the run id of its parent, and its own index. For
 * any other run, and past ELEMENTS_MAX, these give NULL and -1. */
const char *record_parent_id(const struct json *record);
int64_t record_element(const struct json *record);
