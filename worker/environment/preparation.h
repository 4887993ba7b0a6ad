/* An environment is one unit's tree of files under one policy, and a preparation is the work of
 * fetching or building that tree. Only environments.c and preparation.c share the struct. */
#pragma once

#include "worker/environment/environments.h"

struct environment {
    struct environments *parent;
    struct build_spec spec;
    struct generation *generation; /* Held. `spec` points into it. */
    struct link in_outdated;
    /* The same unit and policy in the current generation. The unit is NULL if there are none. */
    const struct unit *current_unit;
    const struct policy *current_policy;
    const char *unit_id;
    bool is_built;
    bool has_image;      /* The unit is built in a container. */
    struct list waiters; /* Of struct tree_request. */

    /* What the last preparation left. */
    struct digest tree;
    /* Who signed the cached build; NULL for this worker. */
    const char *signer;
    struct token clear_mark; /* The cache's, when the tree was made. `cache clear` changes it. */
    int64_t checked_us;      /* When the mark was last seen unchanged. */
    struct image_pin image;
    int64_t image_checked_us; /* The image's name led to `image` at this time or later. */
    struct error failure;
    struct capture output, errors;
    int64_t failure_holds_until_ms;

    /* The preparation that is under way. */
    bool is_preparing;
    bool has_built, has_waited, has_queued;
    int64_t shortages; /* Builds that the host had no memory for. */
    int64_t next_look_up_ms;
    int64_t waits_until_ms;     /* For another worker's build. */
    struct cached_tree *held;   /* The result. */
    struct cached_tree *source; /* What is being built. */
    struct memory_claim memory;
    struct task task;
    struct plan plan;
    struct execution execution;
    struct task renewal, renewed;
    struct chore renew;
    struct cache_key renewed_key; /* A copy, as a renewal may outlast its preparation. */
    bool is_renewing;

    struct cache_key key;     /* "" until it is looked up, and again once the image has changed. */
    struct cache_claim claim; /* Its owner never changes, so a renewal may read it. */

    struct chore chore; /* Owns the fields below while it is under way. */
    struct digest toolchain;
    bool uses_cache, has_lease;
    enum cache_state state;
    int64_t began_us;
    struct token new_clear_mark;
    struct digest fetched;
    struct unpacked_tree unpacked; /* The files of `fetched`, once they have a name. */
    struct error chore_error;
};

/* Ends in environment_answer(). */
void preparation_begin(struct environment *self);
/* Frees what an unfinished preparation holds. Blocks to give its lease back. */
void preparation_abandon(struct environment *self);

/* Answers the waiting requests with `held`, or else with `failure`. */
void environment_answer(struct environment *environment);
