/* One unit's tree under one policy, and the work of getting it. For environments.c and
 * preparation.c. */
#pragma once

#include "worker/environment/environments.h"

struct environment {
    struct environments *parent;
    struct build_spec spec;
    bool is_built;
    bool has_image;      /* It is built in a container. */
    struct list waiters; /* Requisitions. */

    /* What the last preparation left. */
    struct digest tree;
    /* Of the cache's entry that the tree came from; NULL for the worker's own. */
    const char *signer;
    struct token clear_mark; /* The cache's, when the tree was made. */
    int64_t checked_us;      /* Nobody had cleared the cache since, at this moment. */
    struct image_pin image;
    int64_t image_checked_us; /* The image's name led to `image`, at this moment or later. */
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
    struct task task;
    struct plan plan;
    struct execution execution;
    struct task renewal, renewed;
    struct chore renew;
    struct cache_key renewed_key; /* A copy, as a renewal may outlast its preparation. */
    bool is_renewing;

    struct cache_key key;     /* "" until it is looked up, and again once the image has changed. */
    struct cache_claim claim; /* Its owner never changes, so the renewal may read that. */

    struct chore chore; /* Owns what follows while it is under way. */
    struct digest toolchain;
    bool uses_cache, has_lease;
    enum cache_state state;
    int64_t began_us;
    struct token new_clear_mark;
    struct digest fetched;
    struct unpacked_tree unpacked; /* Of `fetched`, if it has a name. */
    struct error chore_error;
};

/* Ends in environment_answer(). */
void preparation_begin(struct environment *self);
/* Drops what a preparation that will never go on has. Blocks to give its lease back. */
void preparation_abandon(struct environment *self);

/* Hands `held`, or `failure`, to those who wait. */
void environment_answer(struct environment *self);
