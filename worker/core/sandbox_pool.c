#include "worker/core/sandbox_pool.h"

#include <stdlib.h>

#include "shared/base/text.h"
#include "worker/core/engine.h"

/* How late an idle sandbox may end. */
#define REVIEW_INTERVAL_MS 500

#define FOR_EACH_IN_STATE(sandbox, pool, state)                                                    \
    LIST_FOR_EACH(sandbox, &(pool)->by_state[state], struct kept_sandbox, link)

static struct kept_sandbox *oldest(const struct sandbox_pool *pool, enum sandbox_state state)
{
    return LIST_FIRST(&pool->by_state[state], struct kept_sandbox, link);
}

static void charge(struct kept_sandbox *sandbox, int64_t sign)
{
    struct sandbox_pool *pool = &sandbox->engine->kept_sandboxes;
    int64_t mb = sign * (sandbox->plan.sandbox.memory_bytes / (int64_t)MIB);
    if (sandbox->state != SANDBOX_IN_USE && sandbox->state != SANDBOX_ENDED)
        pool->charged_mb += mb;
    if (sandbox->state == SANDBOX_CLOSING)
        pool->closing_mb += mb;
}

static void enter(struct kept_sandbox *sandbox, enum sandbox_state state)
{
    sandbox->state = state;
    sandbox->since_ms = engine_now_ms(sandbox->engine);
    charge(sandbox, 1);
    if (state != SANDBOX_ENDED)
        list_append(&sandbox->engine->kept_sandboxes.by_state[state], &sandbox->link);
}

static void move(struct kept_sandbox *sandbox, enum sandbox_state to)
{
    enum sandbox_state from = sandbox->state;
    charge(sandbox, -1);
    link_remove(&sandbox->link);
    enter(sandbox, to);
    if (sandbox->on_change)
        sandbox->on_change(sandbox, from);
}

/* The end of a sandbox. */

static void close_sandbox(struct kept_sandbox *sandbox)
{
    move(sandbox, SANDBOX_CLOSING);
    if (!sandbox->engine->kept_sandboxes.is_over)
        sandbox->engine->ports->executor.stop(&sandbox->holder);
}

static void evict(struct kept_sandbox *sandbox)
{
    sandbox->engine->kept_sandboxes.evicted++;
    close_sandbox(sandbox);
}

static void free_sandbox(struct kept_sandbox *sandbox)
{
    link_remove(&sandbox->link);
    task_cancel(&sandbox->ready);
    task_cancel(&sandbox->ended);
    sandbox->engine->ports->units.let_go_of_tree(sandbox->tree);
    outcome_done(&sandbox->holder.outcome);
    plan_done(&sandbox->plan);
    free(sandbox->topic);
    free(sandbox->unit_id);
    free(sandbox);
}

static void on_ended(struct task *task)
{
    struct kept_sandbox *sandbox = CONTAINER_OF(task, struct kept_sandbox, ended);
    struct engine *engine = sandbox->engine;
    move(sandbox, SANDBOX_ENDED);
    if (sandbox->users == 0)
        free_sandbox(sandbox);
    struct list *waiters = &engine->kept_sandboxes.room_waiters;
    while (waiters->first)
        engine_post(engine, LIST_POP(waiters, struct task, link));
}

void kept_sandbox_retire(struct kept_sandbox *sandbox)
{
    sandbox->is_retired = true;
    if (sandbox->state == SANDBOX_OPENING || sandbox->state == SANDBOX_IDLE)
        close_sandbox(sandbox);
}

bool sandbox_pool_make_room(struct engine *engine, int64_t more_mb, struct task *task)
{
    struct sandbox_pool *pool = &engine->kept_sandboxes;
    const struct memory_budget *budget = &engine->scheduler.memory;
    int64_t room_mb = budget->total_mb - (budget->used_mb - pool->waiting_mb) - more_mb;
    if (pool->charged_mb <= room_mb || pool->charged_mb == 0)
        return true;
    /* One that is still opening goes last. It is in the way only if its run has found another. */
    while (pool->charged_mb - pool->closing_mb > room_mb && pool->charged_mb > pool->closing_mb)
        evict(oldest(pool, oldest(pool, SANDBOX_IDLE) ? SANDBOX_IDLE : SANDBOX_OPENING));
    if (task)
        list_append(&pool->room_waiters, &task->link);
    return false;
}

/* Reviews. */

static bool is_current(const struct kept_sandbox *sandbox)
{
    const struct generation *generation = sandbox->engine->generation;
    const struct policy *policy = policies_find(&generation->policies, sandbox->topic);
    if (!policy || !text_equal(policy->digest.text, sandbox->policy_digest.text))
        return false;
    const struct unit *unit = NULL;
    return !sandbox->unit_id ||
           (catalog_find(&generation->catalog, sandbox->unit_id, sandbox->unit_version, &unit,
                         &(struct error){ 0 }) == 0 &&
            text_equal(unit->manifest->digest.text, sandbox->unit_digest.text) &&
            text_equal(unit->files.text, sandbox->unit_files.text));
}

void sandbox_pool_check_config(struct engine *engine)
{
    for (enum sandbox_state state = 0; state < SANDBOX_CLOSING; state++)
        FOR_EACH_IN_STATE(sandbox, &engine->kept_sandboxes, state)
            if (!is_current(sandbox))
                kept_sandbox_retire(sandbox);
}

static void on_registry_read(struct task *task)
{
    sandbox_pool_check_config(CONTAINER_OF(task, struct engine, kept_sandboxes.registry_read));
}

/* The registry is read only on demand, and a revocation must also reach an idle sandbox. */
static void review(struct task *task)
{
    struct engine *engine = CONTAINER_OF(task, struct engine, kept_sandboxes.review);
    struct sandbox_pool *pool = &engine->kept_sandboxes;
    int64_t now_ms = engine_now_ms(engine);
    FOR_EACH_IN_STATE(sandbox, pool, SANDBOX_IDLE)
        if (now_ms - sandbox->since_ms >= sandbox->idle_ms)
            close_sandbox(sandbox);
    if (sandbox_pool_count(pool) == 0)
        return;
    pool->registry_read.run = on_registry_read;
    if (engine->registry &&
        engine->ports->units.is_current(engine->registry, 0, &pool->registry_read))
        sandbox_pool_check_config(engine);
    engine_post_after(engine, task, REVIEW_INTERVAL_MS);
}

void sandbox_pool_drain(struct engine *engine)
{
    engine->kept_sandboxes.keeps_none = true;
    for (enum sandbox_state state = 0; state < SANDBOX_CLOSING; state++)
        FOR_EACH_IN_STATE(sandbox, &engine->kept_sandboxes, state)
            kept_sandbox_retire(sandbox);
}

/* Opening and using. */

static void on_ready(struct task *task)
{
    struct kept_sandbox *sandbox = CONTAINER_OF(task, struct kept_sandbox, ready);
    sandbox->opening_ms = engine_now_ms(sandbox->engine) - sandbox->since_ms;
    if (sandbox->state == SANDBOX_OPENING)
        move(sandbox, SANDBOX_IDLE);
}

/* One that is still opening is spared, or two keys in one backlog could end each other for ever. */
static void retire_family(struct sandbox_pool *pool, const struct keeping_terms *terms)
{
    for (enum sandbox_state state = SANDBOX_IDLE; state <= SANDBOX_IN_USE; state++)
        FOR_EACH_IN_STATE(sandbox, pool, state)
            if (text_equal(sandbox->family.text, terms->family.text) &&
                !text_equal(sandbox->key.text, terms->key.text))
                kept_sandbox_retire(sandbox);
}

static void note_origin(struct kept_sandbox *sandbox, const struct keeping_terms *terms)
{
    sandbox->topic = string_copy(terms->policy->topic);
    sandbox->policy_digest = terms->policy->digest;
    if (!terms->unit)
        return;
    sandbox->unit_id = string_copy(terms->unit->manifest->unit_id);
    sandbox->unit_version = terms->unit->manifest->version;
    sandbox->unit_digest = terms->unit->manifest->digest;
    sandbox->unit_files = terms->unit->files;
}

struct kept_sandbox *sandbox_pool_open(struct engine *engine, const struct keeping_terms *terms,
                                       struct plan *plan)
{
    struct sandbox_pool *pool = &engine->kept_sandboxes;
    retire_family(pool, terms);
    while (sandbox_pool_count(pool) >= engine->slots + SPARE_SANDBOXES_MAX &&
           oldest(pool, SANDBOX_IDLE))
        evict(oldest(pool, SANDBOX_IDLE));

    struct kept_sandbox *sandbox = NEW(struct kept_sandbox);
    *sandbox = (struct kept_sandbox){
        .holder = { &sandbox->plan, .done = &sandbox->ended,
                    .ready = plan_is_resident(plan) ? &sandbox->ready : NULL },
        .plan = *plan,
        .key = terms->key,
        .owner = terms->owner,
        .idle_ms = terms->idle_ms,
        .engine = engine,
        .ready.run = on_ready,
        .ended.run = on_ended,
        .on_change = terms->on_change,
        .family = terms->family,
        .max_runs = terms->max_runs,
    };
    *plan = (struct plan){ 0 };
    note_origin(sandbox, terms);
    struct digest tree;
    if (digest_parse(sandbox->plan.sandbox.tree, &tree))
        sandbox->tree = engine->ports->units.hold_tree(engine->environments, &tree);
    enter(sandbox, SANDBOX_OPENING);
    pool->opened++;
    pool->review.run = review;
    if (!task_is_waiting(&pool->review))
        engine_post_after(engine, &pool->review, REVIEW_INTERVAL_MS);
    engine->ports->executor.execute(engine->sandboxes, &sandbox->holder);
    return sandbox;
}

bool kept_sandbox_is_open(const struct kept_sandbox *sandbox)
{
    return sandbox->holder.slot && !sandbox->holder.outcome.stopped;
}

struct kept_sandbox *sandbox_pool_find(const struct engine *engine, const struct digest *key)
{
    const struct list *idle = &engine->kept_sandboxes.by_state[SANDBOX_IDLE];
    for (struct link *link = idle->last; link; link = link->previous) {
        struct kept_sandbox *sandbox = LINK_OWNER(link, struct kept_sandbox, link);
        if (text_equal(sandbox->key.text, key->text) && kept_sandbox_is_open(sandbox))
            return sandbox;
    }
    return NULL;
}

void kept_sandbox_use(struct kept_sandbox *sandbox)
{
    if (sandbox->users++ == 0)
        move(sandbox, SANDBOX_IN_USE);
}

bool kept_sandbox_count_run(struct kept_sandbox *sandbox)
{
    return sandbox->runs++ > 0;
}

void kept_sandbox_put_back(struct kept_sandbox *sandbox)
{
    if (--sandbox->users > 0)
        return;
    if (sandbox->state == SANDBOX_ENDED)
        free_sandbox(sandbox);
    else if (sandbox->is_retired || sandbox->runs >= sandbox->max_runs ||
             sandbox->engine->kept_sandboxes.keeps_none || !kept_sandbox_is_open(sandbox))
        close_sandbox(sandbox);
    else
        move(sandbox, SANDBOX_IDLE);
}

size_t sandbox_pool_count(const struct sandbox_pool *pool)
{
    return pool->by_state[SANDBOX_OPENING].count + pool->by_state[SANDBOX_IDLE].count +
           pool->by_state[SANDBOX_IN_USE].count;
}

void sandbox_pool_done(struct engine *engine)
{
    struct sandbox_pool *pool = &engine->kept_sandboxes;
    task_cancel(&pool->review);
    task_cancel(&pool->registry_read);
    for (enum sandbox_state state = 0; state < SANDBOX_ENDED; state++)
        FOR_EACH_IN_STATE(sandbox, pool, state)
            free_sandbox(sandbox);
}
