#include "worker/environment/depot.h"

#include <stdlib.h>

#include "shared/base/clock.h"
#include "worker/environment/environment.h"
#include "worker/plan/container.h"

#define TRANSFER_THREADS 3

int depot_start(struct depot *depot, struct error *err)
{
    if (pool_new(depot->loop, TRANSFER_THREADS, &depot->transfers, err) < 0 ||
        pool_new(depot->loop, 1, &depot->renewals, err) < 0)
        return -1;
    depot->shelf = (struct shelf){
        .loop = depot->loop,
        .pool = depot->transfers,
        .store = depot->store,
        .budget = depot->disk_budget,
    };
    shelf_init(&depot->shelf);
    return 0;
}

void depot_stop(struct depot *depot)
{
    pool_free(TAKE(depot->transfers));
    pool_free(TAKE(depot->renewals));
}

static void environment_free(void *value)
{
    struct environment *environment = value;
    preparation_abandon(environment);
    buffer_done(&environment->output.bytes);
    buffer_done(&environment->errors.bytes);
    free(environment);
}

void depot_done(struct depot *depot)
{
    map_clear(&depot->environments, environment_free);
    shelf_done(&depot->shelf);
}

/* Gives NULL for a unit that runs from the files that the worker started with. */
static struct environment *environment_for(struct depot *depot, const struct requisition *wanted)
{
    const struct unit *unit = wanted->unit;
    bool is_built = unit_needs_build(unit);
    if (!is_built && !(unit->is_published && *unit->files.text))
        return NULL;

    const void *identity[] = { unit, is_built ? wanted->policy : NULL };
    struct slice key = { (const char *)identity, sizeof identity };
    struct environment *environment = map_get(&depot->environments, key);
    if (!environment) {
        environment = NEW(struct environment);
        *environment = (struct environment){
            .depot = depot,
            .order = { unit, wanted->policy, depot->python, depot->variables },
            .is_built = is_built,
            .has_image = is_built && container_of(unit, wanted->policy),
            .claim = { environment->key.text, token_new() },
        };
        if (!is_built)
            environment->tree = unit->files;
        map_put(&depot->environments, key, environment);
    }
    return environment;
}

/* An image is checked for each attempt, as the one of an earlier attempt may be gone. */
static bool is_checked_for(const struct environment *environment, const struct requisition *wanted)
{
    if (environment->has_image)
        return environment->image_checked_us >= wanted->asked_us;
    return !environment->is_built || !environment->depot->remote ||
           environment->checked_us > wanted->arrived_us;
}

static void copy_capture(struct capture *to, const struct capture *from)
{
    buffer_add_slice(&to->bytes, buffer_slice(&from->bytes));
    to->truncated = from->truncated;
}

/* Returns whether there is an answer. */
static bool fill(struct environment *environment, struct requisition *requisition, bool has_failed)
{
    if (has_failed) {
        requisition->failure = environment->failure;
        copy_capture(&requisition->output, &environment->output);
        copy_capture(&requisition->errors, &environment->errors);
    } else {
        requisition->held = shelf_hold(&environment->depot->shelf, &environment->tree);
        requisition->tree = environment->tree;
    }
    requisition->key = environment->key;
    requisition->image = environment->image;
    return requisition->is_answered = has_failed || requisition->held;
}

bool depot_has_work_for(struct depot *depot, const struct requisition *requisition)
{
    const struct environment *environment = environment_for(depot, requisition);
    return environment && !map_get(&depot->shelf.by_digest, slice_of(environment->tree.text));
}

void depot_request(struct depot *depot, struct requisition *requisition)
{
    struct environment *environment = environment_for(depot, requisition);
    if (!environment) {
        requisition->tree = requisition->unit->files;
        requisition->is_answered = true;
        return;
    }
    requisition->asked_us = clock_monotonic_us();
    bool has_failed = clock_monotonic_ms() < environment->failure_holds_until_ms;
    if (!environment->is_preparing && (has_failed || is_checked_for(environment, requisition)) &&
        fill(environment, requisition, has_failed))
        return;
    list_append(&environment->waiters, &requisition->link);
    if (!environment->is_preparing)
        preparation_begin(environment);
}

void environment_answer(struct environment *environment)
{
    bool has_failed = !environment->held;
    LIST_FOR_EACH(requisition, &environment->waiters, struct requisition, link) {
        if (!has_failed && !is_checked_for(environment, requisition))
            continue;
        fill(environment, requisition, has_failed);
        requisition->caused_build = environment->has_built;
        environment->has_built = false;
        link_remove(&requisition->link);
        loop_post(environment->depot->loop, requisition->done);
    }
    shelf_release(TAKE(environment->held));
    environment->is_preparing = false;
    if (environment->waiters.first)
        preparation_begin(environment);
}

void requisition_done(struct requisition *requisition)
{
    link_remove(&requisition->link);
    shelf_release(TAKE(requisition->held));
    buffer_done(&requisition->output.bytes);
    buffer_done(&requisition->errors.bytes);
}
