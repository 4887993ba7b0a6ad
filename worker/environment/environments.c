#include "worker/environment/environments.h"

#include <stdlib.h>

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "worker/environment/preparation.h"
#include "worker/plan/container.h"

#define TRANSFER_THREADS 3
#define OUTDATED_POLL_MS 1000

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
    link_remove(&environment->in_outdated);
    generation_release(environment->generation);
    free(environment);
}

void environments_done(struct environments *self)
{
    task_cancel(&self->review_outdated);
    map_clear(&self->by_key, environment_free);
    LIST_FOR_EACH(environment, &self->outdated, struct environment, in_outdated)
        environment_free(environment);
    tree_cache_done(&self->tree_cache);
}

/* The key of an environment. Only a build depends on the policy. */
struct identity {
    const struct unit *unit;
    const struct policy *policy;
};

static struct slice key_of(const struct identity *identity)
{
    return (struct slice){ (const char *)identity, sizeof *identity };
}

/* Gives NULL for a unit that runs from the files of the --units folder. */
static struct environment *environment_for(struct environments *self,
                                           const struct tree_request *wanted)
{
    const struct unit *unit = wanted->unit;
    bool is_built = unit_needs_build(unit);
    if (!is_built && !(unit->is_published && *unit->files.text))
        return NULL;

    const struct identity identity = { unit, is_built ? wanted->policy : NULL };
    struct slice key = key_of(&identity);
    struct environment *environment = map_get(&self->by_key, key);
    if (!environment) {
        environment = NEW(struct environment);
        *environment = (struct environment){
            .parent = self,
            .spec = { unit, wanted->policy, self->python, &self->generation->variables,
                      self->memory->total_mb },
            .generation = generation_hold(self->generation),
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

/* Reloads. */

static bool is_same_unit(const struct unit *one, const struct unit *other)
{
    return one->is_published == other->is_published &&
           text_equal(one->signer.text, other->signer.text) &&
           text_equal(unit_content_digest(one).text, unit_content_digest(other).text);
}

/* False if the environment can serve no run of the current generation. */
static bool find_in_current(struct environment *environment)
{
    const struct environments *self = environment->parent;
    const struct build_spec *spec = &environment->spec;
    const struct unit *unit = NULL;
    const struct policy *policy = policies_find(&self->generation->policies, spec->policy->topic);
    if (!policy ||
        (environment->is_built && !text_equal(policy->digest.text, spec->policy->digest.text)) ||
        catalog_find(&self->generation->catalog, environment->unit_id,
                     spec->unit->manifest->version, &unit, &(struct error){ 0 }) < 0 ||
        !is_same_unit(unit, spec->unit))
        return false;
    environment->current_unit = unit;
    environment->current_policy = policy;
    return true;
}

static void move_to_current(struct environment *environment)
{
    struct generation *current = environment->parent->generation;
    link_remove(&environment->in_outdated);
    environment->spec.unit = environment->current_unit;
    environment->spec.policy = environment->current_policy;
    environment->spec.variables = &current->variables;
    environment->unit_id = environment->current_unit->manifest->unit_id;
    generation_release(environment->generation);
    environment->generation = generation_hold(current);
}

/* A thread or a sandbox may be using the `spec` of an environment that is busy. */
static void review_outdated(struct task *task)
{
    struct environments *self = CONTAINER_OF(task, struct environments, review_outdated);
    LIST_FOR_EACH(environment, &self->outdated, struct environment, in_outdated) {
        if (environment->is_preparing || environment->is_renewing)
            continue;
        if (environment->current_unit)
            move_to_current(environment);
        else
            environment_free(environment);
    }
    if (self->outdated.count > 0)
        loop_post_after(self->loop, task, OUTDATED_POLL_MS);
}

void environments_reload(struct environments *self, struct generation *generation,
                         bool has_new_builders)
{
    self->generation = generation;
    struct map before = self->by_key;
    self->by_key = (struct map){ 0 };
    MAP_FOR_EACH(environment, &before, struct environment) {
        list_append(&self->outdated, &environment->in_outdated);
        environment->failure_holds_until_ms = 0;
        environment->current_unit = NULL;
        if ((environment->is_built && has_new_builders) || !find_in_current(environment))
            continue;
        const struct identity identity = { environment->current_unit,
                                           environment->is_built ? environment->current_policy
                                                                 : NULL };
        map_put(&self->by_key, key_of(&identity), environment);
    }
    map_done(&before);
    self->review_outdated.run = review_outdated;
    review_outdated(&self->review_outdated);
}
