/* Keeps a workspace's sandbox alive between runs, in the pool of sandbox_pool.h.
 *
 * The runs in one kept sandbox share the workspace's lease. They take turns as on any workspace,
 * except that a live run steps aside once it has started. Whatever reads or moves the workspace's
 * head has the sandbox's *turn* meanwhile: a run that asks for the lease, or one that saves, from
 * its snapshot to its commit. So each save starts from the one before.
 *
 * The sandbox is used only while Redis has the head that was last saved from it, and names it as
 * the workspace's. It ends when its last run leaves, if a run's changes in it were not saved.
 *
 * While runs use the sandbox, it has one claim on the memory budget, and they have none. */
#pragma once

#include "worker/core/sandbox_pool.h"
#include "worker/core/step.h"

/* An engine's. Zeroed, it has none. */
struct kept_workspaces {
    struct list all;
    struct map by_name; /* Those that a run may join, or has to wait for. */
};

/* A run's. */
struct keep_alive {
    enum keeping_role keeping;
    struct kept_workspace *workspace; /* NULL unless it is in a kept sandbox, or on its way in. */
    struct link in_workspace;
    struct kept_sandbox *sandbox; /* NULL until it uses the workspace's. */
    bool has_lost_sandbox;        /* The workspace had one, and the run starts without it. */
    bool has_changes;             /* It has started, and its files are not saved yet. */
    bool is_alone;                /* No other run was in the sandbox when it ended. */
    int64_t keep_ms;              /* How long the sandbox stays after it. */

    struct plan snapshot;
    struct execution saving;
    run_step *then;
};

/* The way of a run that names a workspace, in order. */

/* Whether a run that has the local lock may ask for the lease. If not, its task is posted later. */
bool keep_alive_may_lease(struct run *run);
/* Call it with the answer. Decides on `keeping`. */
void keep_alive_note_lease(struct run *run, bool has_lease);
/* Call it when the run has its slot. */
void keep_alive_note_slot(struct run *run);
/* The digest of the unit's files that lie in the run's sandbox, or "". */
const char *keep_alive_unit_tree(const struct run *run);
/* For a run that has its plan. Sets its refusal if it does not fit the sandbox. False if it has to
 * drop its files and prepare again, as the sandbox has ended. */
bool keep_alive_check(struct run *run);
/* Makes the execution join the sandbox, which it opens if need be. */
void keep_alive_begin(struct run *run, struct execution *execution);
/* Call it when the execution is over. False if the sandbox has ended before the run could start. */
bool keep_alive_end(struct run *run);
/* Takes the run's snapshot, if that is still to do, and goes on at `then`. */
struct next keep_alive_snapshot(struct run *run, run_step *then);
/* Call it when the run's receipt is completed. */
void keep_alive_note_commit(struct run *run);
/* Call it before the run's files are closed. A run that has used a sandbox also loses its slot. */
void keep_alive_leave(struct run *run);

/* Adds to a result, and to a tool's text, what has become of the sandbox. */
void keep_alive_describe(const struct run *run, struct json *result);

/* Retires the sandboxes that were opened by records of partitions which are no longer active. */
void keep_alive_reconsider(struct engine *engine);
/* Call it after sandbox_pool_done(). */
void kept_workspaces_done(struct engine *engine);
