/* Gives each run the tree that its workspace starts from. A published unit's files are fetched, and
 * a build is fetched or made, once for all the runs that wait. It lives on the loop's thread. */
#pragma once

#include "worker/environment/remote.h"
#include "worker/environment/tree_cache.h"
#include "worker/executor/sandbox.h"
#include "worker/plan/build.h"
#include "worker/plan/image.h"

/* Its owner fills in the first group of fields, which it keeps alive, and calls
 * environments_start(). It must not move. */
struct environments {
    struct loop *loop;
    struct sandboxes *sandboxes;
    const struct store *store;
    const char *worker_name;
    const char *python;
    const char *toolchain; /* NULL to take a digest of the host's. */
    const struct strings *variables;
    size_t disk_budget;
    size_t builds_at_once;
    struct sink *sink;     /* These two may be set later, before the first tree request. */
    struct remote *remote; /* NULL without Redis. */

    struct pool *transfers;
    struct pool *renewals; /* Of the leases of builds, which must not queue behind a transfer. */
    struct tree_cache tree_cache;
    struct map by_key;
    size_t builds, image_questions; /* Under way. */
    struct digest host_toolchain;   /* "" until a build needs it. */
    int64_t cache_rests_until_ms;
};

int environments_start(struct environments *environments, struct error *err);
/* Waits for the transfers that are under way. */
void environments_stop(struct environments *environments);
/* Both pools have stopped, and no tree request is left. */
void environments_done(struct environments *environments);

/* Whether environments_request() could take longer than a word with Redis. */
bool environments_has_work_for(struct environments *environments,
                               const struct tree_request *tree_request);
/* Answers at once, or else posts `done` when it has. */
void environments_request(struct environments *environments, struct tree_request *tree_request);
/* Gives the tree back, or stops waiting for it. */
void tree_request_done(struct tree_request *tree_request);
