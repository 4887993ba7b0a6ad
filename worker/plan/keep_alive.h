/* Which runs may use the sandbox that a workspace keeps alive, and how their plans differ from
 * others. No I/O happens here. */
#pragma once

#include "worker/plan/compile.h"

/* Different values that the runs of one sandbox may be given. */
#define KEPT_SECRETS_MAX 256

/* What the runs so far have brought into a sandbox. Zeroed, it is empty. */
struct sandbox_history {
    char *unit_id;             /* Of the unit that has opened the sandbox, or NULL. */
    struct digest unit_digest; /* Of its manifest. */
    struct digest unit_tree;
    bool has_run[KIND_COUNT]; /* Whether a request of that kind has run a program. */
    bool has_had_guests;      /* A request other than the unit's may have changed its files. */
    struct secrets secrets;
    struct strings snapshot_argv, scaffold; /* What is no part of the workspace. */
};

/* Notes a run that is about to start. Reads `request`, `unit`, `tree` and `secrets` of the spec. */
void history_add(struct sandbox_history *history, const struct plan_spec *spec,
                 const struct plan *plan);
void history_done(struct sandbox_history *history);

/* Replaces the limits that a run has not asked for by those of the sandbox, but for its timeout. */
void keep_alive_adopt_limits(const struct request *request, const struct unit *unit,
                             const struct limits *kept, struct limits *limits);
/* Fails with ERR_SANDBOX_MISMATCH if the `holder`'s sandbox lacks what the plan asks for, or has
 * what the policy does not grant its request. Also reads the spec's `policy`. */
int keep_alive_check_fit(const struct sandbox_history *history, const struct plan *holder,
                         const struct plan_spec *spec, const struct plan *plan, struct error *err);

/* Gives the plan that holds the sandbox of `plan` open. */
struct plan keep_alive_plan_holder(const struct plan *plan);

/* Saves take turns, so a run's snapshot is an execution of its own. This moves that step from the
 * end of `plan` into the plan that it gives. */
struct plan keep_alive_split_snapshot(struct plan *plan);
/* Makes the snapshot and the `plan` leave out all that earlier runs have left out. */
void keep_alive_leave_out(const struct sandbox_history *history, struct plan *snapshot,
                          struct plan *plan);
/* Moves the step back, with what came of it. Empties `snapshot` and `taken`. */
void keep_alive_merge_snapshot(struct plan *plan, struct outcome *outcome, struct plan *snapshot,
                               struct outcome *taken);
