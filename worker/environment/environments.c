#include "worker/environment/environments.h"

#include <stdlib.h>

#include "shared/base/clock.h"
#include "worker/environment/environment.h"
#include "worker/plan/container.h"

#define TRANSFER_THREADS 3

int environments_start(struct environments *environments, struct error *err)
{
    if (pool_new(environments->loop, TRANSFER_THREADS, &environments->transfers, err) < 0 ||
        pool_new(environments->loop, 1, &environments->renewals, err) < 0)
        return -1;
    environments->tree_cache = (struct tree_cache){
        .loop = environments->loop,
        .pool = environments->transfers,
        .store = environments->store,
        .budget = environments->disk_budget,
    };
    tree_cache_init(&environments->tree_cache);
    return 0;
}

void environments_stop(struct environments *environments)
{
    pool_free(TAKE(environments->transfers));
    pool_free(TAKE(environments->renewals));
}

static void environment_free(void *value)
{
    struct environment *environment = value;
    preparation_abandon(environment);
    buffer_done(&environment->output.bytes);
    buffer_done(&environment->errors.bytes);
    free(environment);
}

void environments_done(struct environments *environments)
{
    map_clear(&environments->by_key, environment_free);
    tree_cache_done(&environments->tree_cache);
}

/* Gives NULL for a unit that runs from the files that the worker started with. */
static struct environment *environment_for(struct environments *environments,
                                           const struct tree_request *wanted)
{
    const struct unit *unit = wanted->unit;
    bool is_built = unit_needs_build(unit);
    if (!is_built && !(unit->is_published && *unit->files.text))
        return NULL;

    const void *identity[] = { unit, is_built ? wanted->policy : NULL };
    struct slice key = { (const char *)identity, sizeof identity };
    struct environment *environment = map_get(&environments->by_key, key);
    if (!environment) {
        environment = NEW(struct environment);
        *environment = (struct environment){
            .environments = environments,
            .order = { unit, wanted->policy, environments->python, environments->variables },
            .is_built = is_built,
            .has_image = is_built && container_of(unit, wanted->policy),
            .claim = { environment->key.text, token_new() },
        };
        if (!is_built)
            environment->tree = unit->files;
        map_put(&environments->by_key, key, environment);
    }
    return environment;
}

/* An image is checked for each attempt, as the one of an earlier attempt may be gone. */
static bool is_checked_for(const struct environment *environment, const struct tree_request *wanted)
{
    if (environment->has_image)
        return environment->image_checked_us >= wanted->asked_us;
    return !environment->is_built || !environment->environments->remote ||
           environment->checked_us > wanted->arrived_us;
}

static void copy_capture(struct capture *to, const struct capture *from)
{
    buffer_add_slice(&to->bytes, buffer_slice(&from->bytes));
    to->truncated = from->truncated;
}

/* Returns whether there is an answer. */
static bool fill(struct environment *environment, struct tree_request *tree_request,
                 bool has_failed)
{
    if (has_failed) {
        tree_request->failure = environment->failure;
        copy_capture(&tree_request->output, &environment->output);
        copy_capture(&tree_request->errors, &environment->errors);
    } else {
        tree_request->held =
            tree_cache_hold(&environment->environments->tree_cache, &environment->tree);
        tree_request->tree = environment->tree;
    }
    tree_request->key = environment->key;
    tree_request->image = environment->image;
    return tree_request->is_answered = has_failed || tree_request->held;
}

bool environments_has_work_for(struct environments *environments,
                               const struct tree_request *tree_request)
{
    const struct environment *environment = environment_for(environments, tree_request);
    return environment &&
           !map_get(&environments->tree_cache.by_digest, slice_of(environment->tree.text));
}

void environments_request(struct environments *environments, struct tree_request *tree_request)
{
    struct environment *environment = environment_for(environments, tree_request);
    if (!environment) {
        tree_request->tree = tree_request->unit->files;
        tree_request->is_answered = true;
        return;
    }
    tree_request->asked_us = clock_monotonic_us();
    bool has_failed = clock_monotonic_ms() < environment->failure_holds_until_ms;
    if (!environment->is_preparing && (has_failed || is_checked_for(environment, tree_request)) &&
        fill(environment, tree_request, has_failed))
        return;
    list_append(&environment->waiters, &tree_request->link);
    if (!environment->is_preparing)
        preparation_begin(environment);
}

void environment_answer(struct environment *environment)
{
    bool has_failed = !environment->held;
    LIST_FOR_EACH(tree_request, &environment->waiters, struct tree_request, link) {
        if (!has_failed && !is_checked_for(environment, tree_request))
            continue;
        fill(environment, tree_request, has_failed);
        tree_request->caused_build = environment->has_built;
        environment->has_built = false;
        link_remove(&tree_request->link);
        loop_post(environment->environments->loop, tree_request->done);
    }
    tree_cache_release(TAKE(environment->held));
    environment->is_preparing = false;
    if (environment->waiters.first)
        preparation_begin(environment);
}

void tree_request_done(struct tree_request *tree_request)
{
    link_remove(&tree_request->link);
    tree_cache_release(TAKE(tree_request->held));
    buffer_done(&tree_request->output.bytes);
    buffer_done(&tree_request->errors.bytes);
}
