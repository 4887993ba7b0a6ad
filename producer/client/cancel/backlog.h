/* Lists the requests that have no result yet: those past the workers' committed offsets that lack a
 * verdict, and those on the delayed topic. It blocks, and changes nothing. It keeps one bit for
 * each uncommitted record, and the name of each delayed request, and of their finished elements. */
#pragma once

#include "producer/client/fleet/fleet.h"
#include "shared/policy/policy.h"

struct backlog_query {
    const struct fleet *fleet;
    const struct kafka_options *kafka;
    /* These topics are searched, and the fleet's own request topic even if it is empty. */
    const struct policies *policies;
    const char *topic; /* Only the requests that were first sent here count. NULL for all. */
    /* `run` has "run_id", "unit_id", "unit", "labels", "time" and "source" as an audit record does,
     * and "is_delayed". Its source names only the topic that it was first sent to. A run may come
     * more than once. A copy of one element has "parent". A record with `for_each` has no unit
     * and no labels, but "elements": a run with "parent" for each element that has no result. */
    void (*take)(const struct json *run, const struct kafka_record *record, void *context);
    void *context;
};

/* Fails with ERR_USAGE if `topic` has no policy, without which its run ids cannot be known; and
 * with ERR_UNREACHABLE if a schema cannot be had. */
int backlog_visit(const struct backlog_query *query, struct error *err);
