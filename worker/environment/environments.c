#include "worker/environment/environments.h"

#include <stdlib.h>

#include "shared/base/clock.h"
#include "worker/environment/preparation.h"
#include "worker/plan/container.h"

#define TRANSFER_THREADS 3

int environments_start(struct environments *self, struct error *err)
{
    if (pool_new(self->loop, TRANSFER_THREADS, &self->transfers, err) < 0 ||
        pool_new(self->loop, 1, &self->renewals, err) < 0)
        return -1;
    tree_cache_init(&self->tree_cache, self->loop, self->transfers, self->store, self->disk_budget);
    return 0;
}

void environments_stop(struct environments *self)
{
    pool_free(TAKE(self->transfers));
    pool_free(TAKE(self->renewals));
}

static void environment_free(void *value)
{
    struct environment *environment = value;
    preparation_abandon(environment);
    buffer_done(&environment->output.bytes);
    buffer_done(&environment->errors.bytes);
    free(environment);
}

void environments_done(struct environments *self)
{
    map_clear(&self->by_key, environment_free);
    tree_cache_done(&self->tree_cache);
}

/* Gives NULL for a unit that runs from the files that the worker started with. */
static struct environment *environment_for(struct environments *self,
                                           const struct tree_request *wanted)
{
    const struct unit *unit = wanted->unit;
    bool is_built = unit_needs_build(unit);
    if (!is_built && !(unit->is_published && *unit->files.text))
        return NULL;

    const void *identity[] = { unit, is_built ? wanted->policy : NULL };
    struct slice key = { (const char *)identity, sizeof identity };
    struct environment *environment = map_get(&self->by_key, key);
    if (!environment) {
        environment = NEW(struct environment);
        *environment = (struct environment){
            .parent = self,
            .spec = { unit, wanted->policy, self->python, self->variables, self->memory->total_mb },
            .unit_id = unit->manifest->unit_id,
            .is_built = is_built,
            .has_image = is_built && container_of(unit, wanted->policy),
            .claim = { environment->key.text, token_new() },
        };
        if (!is_built)
            environment->tree = unit->files;
        map_put(&self->by_key, key, environment);
    }
    return environment;
}

/* The image is checked for each attempt, as an earlier attempt's image may be gone. */
static bool is_checked_for(const struct environment *environment, const struct tree_request *wanted)
{
    if (environment->has_image)
        return environment->image_checked_us >= wanted->asked_us;
    return !environment->is_built || !environment->parent->fleet_cache ||
           environment->checked_us > wanted->arrived_us;
}

static void copy_capture(struct capture *to, const struct capture *from)
{
    buffer_add_slice(&to->bytes, buffer_slice(&from->bytes));
    to->truncated = from->truncated;
}

/* Returns whether there is an answer. */
static bool fill(struct environment *environment, struct tree_request *wanted, bool has_failed)
{
    if (has_failed) {
        wanted->failure = environment->failure;
        copy_capture(&wanted->output, &environment->output);
        copy_capture(&wanted->errors, &environment->errors);
    } else {
        wanted->held = tree_cache_hold(&environment->parent->tree_cache, &environment->tree);
        wanted->tree = environment->tree;
    }
    wanted->key = environment->key;
    wanted->image = environment->image;
    return wanted->is_answered = has_failed || wanted->held;
}

bool environments_need_fetching(struct environments *self, const struct tree_request *wanted)
{
    const struct environment *environment = environment_for(self, wanted);
    return environment && !map_get(&self->tree_cache.by_digest, slice_of(environment->tree.text));
}

void environments_request_tree(struct environments *self, struct tree_request *wanted)
{
    struct environment *environment = environment_for(self, wanted);
    if (!environment) {
        wanted->tree = wanted->unit->files;
        wanted->is_answered = true;
        return;
    }
    wanted->asked_us = clock_monotonic_us();
    bool has_failed = clock_monotonic_ms() < environment->failure_holds_until_ms;
    if (!environment->is_preparing && (has_failed || is_checked_for(environment, wanted)) &&
        fill(environment, wanted, has_failed))
        return;
    list_append(&environment->waiters, &wanted->link);
    if (!environment->is_preparing)
        preparation_begin(environment);
}

void environment_answer(struct environment *environment)
{
    bool has_failed = !environment->held;
    LIST_FOR_EACH(wanted, &environment->waiters, struct tree_request, link) {
        if (!has_failed && !is_checked_for(environment, wanted))
            continue;
        fill(environment, wanted, has_failed);
        wanted->caused_build = environment->has_built;
        environment->has_built = false;
        link_remove(&wanted->link);
        loop_post(environment->parent->loop, wanted->done);
    }
    tree_cache_release(TAKE(environment->held));
    environment->is_preparing = false;
    if (environment->waiters.first)
        preparation_begin(environment);
}

void environments_release_tree(struct tree_request *wanted)
{
    link_remove(&wanted->link);
    tree_cache_release(TAKE(wanted->held));
    buffer_done(&wanted->output.bytes);
    buffer_done(&wanted->errors.bytes);
}
