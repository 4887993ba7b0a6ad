/* Lets one run at a time use a workspace. Within a worker a local lock ensures that, and also
 * guards the worker's copy of the files. Between workers it is a lease in Redis. A run that steps
 * aside gives up the lock, and shares its lease with those that follow. For the loop's thread only.
 */
#pragma once

#include "shared/policy/policy.h"
#include "shared/store/workspace.h"
#include "worker/environment/tree_cache.h"
#include "worker/redis/pipeline.h"

/* All leases of a worker. With only `loop` set, it works without Redis and keeps heads in
 * memory. */
struct leases {
    struct loop *loop;
    struct pipeline *pipeline;
    const char *fleet;
    int64_t lease_ms;
    struct map local_locks;
};

enum lease_answer {
    LEASE_YOURS,
    LEASE_CREATED, /* Lease acquired; the workspace was created. */
    LEASE_BUSY,
    LEASE_EXPIRED,
    LEASE_LATER_RELEASE,
    LEASE_UNAVAILABLE,
};

/* One run's lease. A zeroed struct is empty. It must not move. */
struct lease {
    struct leases *leases;
    const struct policy *policy;
    char *name, *key;
    struct token owner;
    struct local_lock *lock;
    bool has_stepped_aside;
    struct task renewal, *done;

    enum lease_answer answer;
    struct workspace head;
};

void lease_init(struct lease *lease, struct leases *leases, const struct policy *policy,
                const char *name);
/* True if the run now has the local lock. Otherwise posts `task` when the lock is released. */
bool lease_lock(struct lease *lease, struct task *task);
/* Needs the local lock. Fills in `answer` and `head`, posts `done`, and keeps the lease renewed. */
void lease_acquire(struct lease *lease, struct task *done);
/* After `done`: 1 if the run has the lease, 0 if it should ask again, or -1 if it is refused. */
int lease_check(const struct lease *lease, struct error *err);
/* Call it after a commit. Without Redis, this keeps the head and `copy` for the next run. */
void lease_note_commit(struct lease *lease, const struct workspace *head, struct cached_tree *copy);
/* Lets the next run have the local lock, and keeps the lease. */
void lease_step_aside(struct lease *lease);
/* Sets the `sandbox` of the head in Redis, which may be "". The lease's own `head` stays as it is.
 */
void lease_name_sandbox(struct lease *lease, const struct token *sandbox);
/* Releases the lock, and the lease unless another run shares it. */
void lease_done(struct lease *lease);

void leases_done(struct leases *leases);
