/* From an admitted request to its plan. No I/O happens here. */
#pragma once

#include "shared/policy/policy.h"
#include "shared/unit/unit.h"
#include "worker/plan/plan.h"
#include "worker/plan/secrets.h"

/* Whether a run's sandbox is one that its workspace keeps alive. */
enum keeping_role {
    KEEPING_NONE,
    KEEPING_OPENS,
    KEEPING_JOINS,
};

/* All that a plan is made from. Every member is borrowed. */
struct plan_spec {
    const struct request *request;
    const struct unit *unit; /* NULL for `exec`, `code` and `tool`. */
    const struct policy *policy;
    const struct limits *limits; /* From run_limits(). */
    const char *tree;            /* The digest of what its workspace starts with, or "". */
    const struct staged_files *staged_files; /* NULL unless the request moves files. */
    const char *python;
    bool has_containers;
    enum keeping_role keeping;
    const struct strings *variables; /* The worker's own. */
    const struct secrets *secrets;
    const char *run_id;
    const char *operation_key;
    int64_t tick; /* In Unix seconds; 0 unless the run is the tick of a schedule. */
    int64_t received_ms;
};

/* Whatever it returns, plan_done() follows. Every error means that the request is rejected. */
int plan_compile(const struct plan_spec *spec, struct plan *plan, struct error *err);

/* Separate, as the attempt is known only once the receipt is claimed. */
void plan_set_attempt(struct plan *plan, int64_t attempt);
