/* The sandboxes that stay open between runs. The pool decides how long each stays, and the executor
 * holds them: a kept sandbox is one execution, its holder, which lasts until the sandbox has ended.
 * A run uses a kept sandbox through an execution of its own that `joins` the holder.
 *
 * Memory. A sandbox that a run uses is covered by that run's claim on the budget. All others are
 * charged to the pool. The scheduler grants claims as if the pool had none, so whoever is about to
 * open a sandbox first calls sandbox_pool_make_room(), which ends what is in the way.
 *
 * A sandbox also ends when it has been idle for its time or has served its runs, when its policy or
 * its unit has changed or is revoked, and when the worker drains. No run in it is cut short. */
#pragma once

#include "worker/core/ports.h"

/* So many sandboxes may be kept besides one for each slot. */
#define SPARE_SANDBOXES_MAX 64

struct engine;

enum sandbox_state {
    SANDBOX_OPENING, /* Until its holder is ready, or a run uses it. */
    SANDBOX_IDLE,
    SANDBOX_IN_USE,
    SANDBOX_CLOSING,
    SANDBOX_ENDED,
};

struct kept_sandbox;

/* On what terms a sandbox is kept. The pool copies what it needs. */
struct keeping_terms {
    /* The key digests all that must be the same for reuse. A new sandbox ends those of its `family`
     * that have another key, such as one with the old value of a secret. */
    struct digest key, family;
    const struct policy *policy;
    const struct unit *unit; /* NULL unless the sandbox depends on a unit of the catalog. */
    int64_t idle_ms;
    int64_t max_runs;
    /* Hears of each change of `state`, and must not call the pool. May be NULL. */
    void (*on_change)(struct kept_sandbox *sandbox, enum sandbox_state from);
    void *owner;
};

/* Others may read the first group of fields, and change `idle_ms`. It is freed once it has ended
 * and no run uses it. */
struct kept_sandbox {
    enum sandbox_state state;
    struct execution holder;
    struct plan plan; /* The holder's. */
    struct digest key;
    void *owner;
    char *unit_id; /* NULL if its terms name no unit. */
    int64_t idle_ms;
    int64_t runs;       /* Those that have begun in it. */
    int64_t users;      /* Runs that have it now. */
    int64_t since_ms;   /* When it came to its state. */
    int64_t opening_ms; /* How long it took to get ready. */

    struct engine *engine;
    struct link link;
    struct task ready, ended;
    void (*on_change)(struct kept_sandbox *sandbox, enum sandbox_state from);
    struct digest family;
    int64_t max_runs;
    bool is_retired; /* It ends when its last user is done. */
    struct cached_tree *tree;
    char *topic;
    int64_t unit_version;
    struct digest policy_digest, unit_digest, unit_files;
};

/* Zeroed, it is empty. Others may read the first group of fields. */
struct sandbox_pool {
    struct list by_state[SANDBOX_ENDED]; /* Each in the order in which its sandboxes came to it. */
    int64_t charged_mb;                  /* Of the sandboxes that are not in use. */
    int64_t opened, evicted;             /* Since the worker started. */

    /* The claims of runs that wait for a kept sandbox, and so use no memory. resident.c counts. */
    int64_t waiting_mb;
    int64_t closing_mb;
    struct list room_waiters; /* Tasks. */
    struct task review, registry_read;
    bool keeps_none; /* The worker drains. */
    bool is_over;    /* The executor is gone. */
};

/* True if the memory is free for every claim that is granted, and for `more_mb`. Otherwise it ends
 * sandboxes, the least recently used first, and posts `task`, which may be NULL, when it is worth
 * asking again. */
bool sandbox_pool_make_room(struct engine *engine, int64_t more_mb, struct task *task);

/* Opens a sandbox. Takes the holder's `plan` over, and holds the plan's tree for as long. */
struct kept_sandbox *sandbox_pool_open(struct engine *engine, const struct keeping_terms *terms,
                                       struct plan *plan);
/* The idle sandbox of that key which was used last, or NULL. */
struct kept_sandbox *sandbox_pool_find(const struct engine *engine, const struct digest *key);

/* Gives an open sandbox to a run that has its memory, until kept_sandbox_put_back(). */
void kept_sandbox_use(struct kept_sandbox *sandbox);
/* Call it as a run begins in the sandbox. Gives whether an earlier run has. */
bool kept_sandbox_count_run(struct kept_sandbox *sandbox);
void kept_sandbox_put_back(struct kept_sandbox *sandbox);
/* False as soon as the executor knows that the sandbox ends, which `state` may not show yet. */
bool kept_sandbox_is_open(const struct kept_sandbox *sandbox);
/* Ends it as soon as no run uses it. */
void kept_sandbox_retire(struct kept_sandbox *sandbox);

/* Retires the sandboxes whose policy or unit is no longer current. Call it after a reload. */
void sandbox_pool_check_config(struct engine *engine);
/* Retires all sandboxes, and from now on each new one after its first run. */
void sandbox_pool_drain(struct engine *engine);
size_t sandbox_pool_count(const struct sandbox_pool *pool);
/* Call it when no run is left, and set `is_over` before the runs are freed. */
void sandbox_pool_done(struct engine *engine);
