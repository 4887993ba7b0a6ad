/* The runs that an operator has chosen for `rerun` or `cancel`. No I/O happens here. */
#pragma once

#include "producer/client/audit/filter.h"
#include "shared/base/map.h"

/* A run must match every member that is set. All but `run_ids` are borrowed. */
struct selection {
    struct map run_ids; /* Filled by selection_add_run_ids(). Each value is the id. */
    struct filter filter;
    const char *topic;     /* For a copy on the deferred topic, this means its origin. */
    struct strings labels; /* Each is NAME=VALUE, and a run must have all of them. */
};

/* Borrows the ids. Fails with ERR_USAGE if one cannot be a run id. */
int selection_add_run_ids(struct selection *selection, const struct strings *run_ids,
                          struct error *err);
void selection_done(struct selection *selection);

/* Fails with ERR_USAGE if a label is malformed, or if nothing narrows the selection. */
int selection_check(const struct selection *selection, struct error *err);
/* Whether the operator has given this very id, which may be NULL. */
bool selection_names(const struct selection *selection, const char *run_id);
/* `run` has the members of an audit record. The id of its parent chooses it too. The caller judges
 * the status. */
bool selection_admits(const struct selection *selection, const struct json *run);

/* The topic that the request of an audit record was first sent to. */
const char *record_origin_topic(const struct json *record);
/* Tells a run apart from those of other topics, and so of other tenants. The caller frees it. */
char *run_key(const char *origin_topic, const char *run_id);
/* Gives the parsed audit record, or NULL unless it is that event of a run. */
struct json *run_event_parse(struct slice bytes, const char *event);
/* The same for a run's verdict. A dry run has none. */
struct json *verdict_parse(struct slice bytes);
