/* Finds out what became of a run: from the workers' lists in Redis, and from the topics, which are
 * read from their ends and only as far back as it takes. It blocks, and changes nothing. */
#pragma once

#include "producer/client/fleet/fleet.h"
#include "producer/client/fleet/route.h"

struct status_query {
    const char *run_id;
    const struct route *route;
    int64_t since_ms; /* The search goes no further back. INT64_MIN is no limit. */
};

/* Fails with ERR_USAGE unless the text can be a run id. */
int status_check_run_id(const char *run_id, struct error *err);

/* Gives what evidence_conclude() and elements_conclude() do, and "records_read". */
int status_find(const struct fleet *fleet, const struct status_query *query,
                struct json **ret_answer, struct error *err);
/* Asks again and again, and gives the last answer. Its "state" is "finished", unless the run is
 * unknown or the monotonic clock has passed `deadline_ms`. */
int status_await_end(const struct fleet *fleet, const struct status_query *query,
                     int64_t deadline_ms, struct json **ret_answer, struct error *err);
