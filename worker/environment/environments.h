/* Gives each run the tree of files that it starts from. A published unit's files are fetched, and a
 * build is fetched or made, once for all the runs that wait. For the loop's thread only. */
#pragma once

#include "worker/core/generation.h"
#include "worker/core/memory_budget.h"
#include "worker/core/sandbox_pool.h"
#include "worker/environment/fleet_cache.h"
#include "worker/environment/tree_cache.h"
#include "worker/executor/sandbox.h"
#include "worker/plan/build.h"
#include "worker/plan/image.h"

/* The owner sets the first group of fields, keeps them alive, and calls environments_start(). The
 * struct must not move. */
struct environments {
    struct loop *loop;
    struct sandboxes *sandboxes;
    const struct store *store;
    const char *worker_name;
    const char *python;
    const char *toolchain;         /* NULL to take a digest of the host's. */
    struct generation *generation; /* The current one. Only its runs ask for trees. */
    size_t disk_budget;
    size_t builds_at_once;
    struct memory_budget *memory; /* Builds share it with runs. */
    struct task *on_memory_freed;
    struct engine *engine; /* Its kept sandboxes give way to builds. */
    struct sink *sink;     /* These two may be set later, before the first tree request. */
    struct fleet_cache *fleet_cache; /* NULL without Redis. */

    struct pool *transfers;
    struct pool *renewals; /* For leases of builds, which must not queue behind a transfer. */
    struct tree_cache tree_cache;
    struct map by_key;
    struct list outdated; /* Environments that are still busy under an older generation. */
    struct task review_outdated;
    size_t builds, image_questions; /* Under way. */
    struct digest host_toolchain;   /* "" until a build needs it. */
    int64_t cache_rests_until_ms;
};

int environments_start(struct environments *self, struct error *err);
/* Waits for the transfers that are under way. */
void environments_stop(struct environments *self);
/* Call it after environments_stop(), when no tree request is left. */
void environments_done(struct environments *self);

/* Makes `generation` the current one. What was fetched or built for a unit and a policy that are
 * the same there is kept, except that builds are looked up again if other builders are trusted now.
 * A build that has failed may be tried again at once. */
void environments_reload(struct environments *self, struct generation *generation,
                         bool has_new_builders);

/* Whether the tree has to be fetched or built, which takes longer than one call to Redis. */
bool environments_need_fetching(struct environments *self, const struct tree_request *wanted);
/* Either sets `is_answered` at once, or posts `done` when the answer is there. */
void environments_request_tree(struct environments *self, struct tree_request *wanted);
/* Gives the tree back, or stops waiting for it. */
void environments_release_tree(struct tree_request *wanted);
