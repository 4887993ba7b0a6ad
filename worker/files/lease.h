/* One run at a time has a workspace. Among a worker's runs that is a local lock, which also guards
 * the worker's copy of the files; among workers it is a lease in Redis. It lives on the loop's
 * thread.
 */
#pragma once

#include "shared/policy/policy.h"
#include "shared/store/workspace.h"
#include "worker/environment/tree_cache.h"
#include "worker/redis/pipeline.h"

/* Zeroed but for `loop`, it does without Redis, and keeps every head itself. */
struct leases {
    struct loop *loop;
    struct pipeline *pipeline;
    const char *fleet;
    int64_t lease_ms;
    struct map local_locks;
};

enum lease_answer {
    LEASE_YOURS,
    LEASE_CREATED, /* So it is, and the workspace is new. */
    LEASE_BUSY,
    LEASE_EXPIRED,
    LEASE_LATER_RELEASE,
    LEASE_UNAVAILABLE,
};

/* Zeroed, it is empty. It must not move. */
struct lease {
    struct leases *leases;
    const struct policy *policy;
    char *name, *key;
    struct token owner;
    struct local_lock *lock;
    struct task renewal, *done;

    enum lease_answer answer;
    struct workspace head;
};

void lease_init(struct lease *lease, struct leases *leases, const struct policy *policy,
                const char *name);
/* Gives whether the run has the local lock. If not, `task` is posted when that is worth another
 * try. */
bool lease_lock(struct lease *lease, struct task *task);
/* Takes a local lock. Fills in `answer` and `head`, and posts `done`. Then it renews itself. */
void lease_acquire(struct lease *lease, struct task *done);
/* After that: 1 if the run has the lease, 0 if it should ask again, or -1 if it never will. */
int lease_check(const struct lease *lease, struct error *err);
/* Tells of a commit. Without Redis, the head and the files in `copy` are all that there is. */
void lease_note_commit(struct lease *lease, const struct workspace *head, struct cached_tree *copy);
/* Gives everything back. */
void lease_done(struct lease *lease);

void leases_done(struct leases *leases);
