#include "worker/core/resident.h"

#include <stdlib.h>

#include "worker/core/run.h"
#include "worker/plan/resident.h"

#define FAILED_LOAD_REST_MS 1000

/* The residents of one key, and the runs that wait for them. It lasts while it has either. */
struct resident_group {
    struct engine *engine;
    struct digest key;
    struct list waiters;
    size_t in_state[SANDBOX_ENDED];
    struct task review;

    int64_t load_ms;   /* What another load is thought to cost; 0 until one has succeeded. */
    int64_t waited_ms; /* By all runs for which no load was under way, since the last one began. */
    int64_t counted_ms;
};

static bool keeps_resident(const struct run *run)
{
    return *run->preparation.plan.resident.key.text;
}

static struct resident_group *group_of(const struct run *run)
{
    return map_get(&run->engine->resident_groups,
                   slice_of(run->preparation.plan.resident.key.text));
}

static size_t count_residents(const struct resident_group *group)
{
    return group->in_state[SANDBOX_OPENING] + group->in_state[SANDBOX_IDLE] +
           group->in_state[SANDBOX_IN_USE];
}

/* The runs that wait. */

static struct run *first_waiter(const struct resident_group *group)
{
    return LIST_FIRST(&group->waiters, struct run, residency.in_group);
}

static int64_t count_unserved(const struct resident_group *group)
{
    size_t loads = group->in_state[SANDBOX_OPENING];
    return group->waiters.count > loads ? (int64_t)(group->waiters.count - loads) : 0;
}

static void count_waiting(struct resident_group *group)
{
    int64_t now_ms = engine_now_ms(group->engine);
    if (group->load_ms > 0)
        group->waited_ms += count_unserved(group) * (now_ms - group->counted_ms);
    group->counted_ms = now_ms;
}

static void stop_waiting(struct run *run)
{
    struct resident_group *group = TAKE(run->residency.group);
    if (!group)
        return;
    count_waiting(group);
    link_remove(&run->residency.in_group);
    run->engine->kept_sandboxes.waiting_mb -= run->scheduling.memory.mb;
    engine_post(run->engine, &group->review);
}

static void wake(struct run *run)
{
    stop_waiting(run);
    engine_post(run->engine, &run->task);
}

static bool take_idle(struct run *run)
{
    run->residency.sandbox = sandbox_pool_find(run->engine, &run->preparation.plan.resident.key);
    if (run->residency.sandbox)
        kept_sandbox_use(run->residency.sandbox);
    return run->residency.sandbox != NULL;
}

/* Loads that fail. */

static void copy_capture(struct capture *to, const struct capture *from)
{
    capture_done(to);
    buffer_add_slice(&to->bytes, buffer_slice(&from->bytes));
    to->truncated = from->truncated;
}

/* A program that says "ready" and exits must not be loaded for ever. */
static void note_loss(struct run *run, bool was_new)
{
    run->residency.has_lost_one = true;
    if (was_new && ++run->residency.new_ones_lost >= RESIDENT_LOSSES_MAX)
        error_record(&run->refusal, ERR_LOAD_FAILED, 0,
                     "the resident ended %d times after it had loaded, and before it read a call; "
                     "make it read lines from stdin until that ends",
                     RESIDENT_LOSSES_MAX);
}

/* A unit that has one resident may be unable to have two, as if it locks a file. */
static void on_load_failed(struct resident_group *group, const struct kept_sandbox *sandbox)
{
    const struct outcome *outcome = &sandbox->holder.outcome;
    struct error cause;
    verdict_of_load(&sandbox->plan, outcome, &cause);
    if (count_residents(group) > 0) {
        engine_log(group->engine, WARNING, "the unit %s goes on with the residents that it has: %s",
                   sandbox->unit_id, cause.message);
        group->load_ms = 2 * group->load_ms + FAILED_LOAD_REST_MS;
        group->waited_ms = 0;
        return;
    }
    for (struct run *run; (run = first_waiter(group)); wake(run)) {
        run->refusal = cause;
        copy_capture(&run->residency.output, &outcome->steps[sandbox->plan.main_step].output);
        copy_capture(&run->residency.errors, &outcome->steps[sandbox->plan.main_step].errors);
    }
}

/* Loads. */

/* The runs that have given up their places in a quota ask for them again, or they would call for
 * more residents than the quota lets run. */
static void on_loaded(struct resident_group *group, const struct kept_sandbox *sandbox)
{
    group->load_ms = sandbox->opening_ms + 1;
    LIST_FOR_EACH(run, &group->waiters, struct run, residency.in_group)
        if (run != first_waiter(group) && throttling_lacks_places(run))
            wake(run);
}

static void on_change(struct kept_sandbox *sandbox, enum sandbox_state from)
{
    struct resident_group *group = sandbox->owner;
    count_waiting(group);
    group->in_state[from]--;
    if (sandbox->state != SANDBOX_ENDED)
        group->in_state[sandbox->state]++;
    if (sandbox->state != SANDBOX_IN_USE)
        engine_post(group->engine, &group->review);

    struct run *first = first_waiter(group);
    bool has_died = sandbox->state == SANDBOX_ENDED && !sandbox->holder.outcome.stopped;
    if (from == SANDBOX_OPENING && sandbox->state == SANDBOX_IDLE)
        on_loaded(group, sandbox);
    else if (from == SANDBOX_OPENING && has_died)
        on_load_failed(group, sandbox);
    else if (from == SANDBOX_IDLE && has_died && first)
        note_loss(first, sandbox->runs == 0);
}

static void begin_load(struct resident_group *group, const struct run *run)
{
    const struct unit *unit = run->admission.unit;
    const struct keeping_terms terms = {
        .key = group->key,
        .family = run->preparation.plan.resident.family,
        .policy = run->policy,
        .unit = unit,
        .idle_ms = unit->residence.idle_ms,
        .max_runs = unit->residence.max_runs,
        .on_change = on_change,
        .owner = group,
    };
    struct plan plan = resident_plan_holder(&run->preparation.plan);
    engine_log(group->engine, DEBUG, "a resident of %s loads, for run %s", unit->manifest->unit_id,
               run->id);
    group->in_state[SANDBOX_OPENING]++;
    group->waited_ms = group->waited_ms > group->load_ms ? group->waited_ms - group->load_ms : 0;
    sandbox_pool_open(group->engine, &terms, &plan);
}

/* In how many milliseconds another load is due, or -1 if time alone makes none due. */
static int64_t next_load_in_ms(const struct resident_group *group)
{
    int64_t unserved = count_unserved(group);
    if (unserved > 0 && count_residents(group) == 0)
        return 0;
    if (unserved == 0 || group->load_ms == 0)
        return -1;
    int64_t lacking_ms = group->load_ms - group->waited_ms;
    return lacking_ms > 0 ? (lacking_ms + unserved - 1) / unserved : 0;
}

static bool must_not_start(struct run *run)
{
    return run_is_unwanted(run) || run_is_refused(run) || admit_is_outdated(run) ||
           admit_is_revoked(run, &(struct error){ 0 });
}

static void free_group(void *value)
{
    struct resident_group *group = value;
    task_cancel(&group->review);
    free(group);
}

static void review(struct task *task)
{
    struct resident_group *group = CONTAINER_OF(task, struct resident_group, review);
    struct engine *engine = group->engine;
    for (struct run *run; (run = first_waiter(group)) && (must_not_start(run) || take_idle(run));)
        wake(run);
    count_waiting(group);
    task_cancel(task);

    int64_t due_ms;
    while ((due_ms = next_load_in_ms(group)) == 0) {
        if (!sandbox_pool_make_room(engine, first_waiter(group)->scheduling.memory.mb, task))
            return;
        begin_load(group, first_waiter(group));
    }
    if (due_ms > 0 && !task_is_waiting(task))
        engine_post_after(engine, task, due_ms);
    if (group->waiters.count + count_residents(group) + group->in_state[SANDBOX_CLOSING] == 0)
        free_group(map_remove(&engine->resident_groups, slice_of(group->key.text)));
}

/* A run's way to its resident. */

bool resident_is_at_hand(struct run *run)
{
    struct residency *self = &run->residency;
    if (run->member.batch && run->member.batch->phase == BATCH_CLAIMING)
        return true;
    if (!keeps_resident(run))
        return sandbox_pool_make_room(run->engine, 0, NULL);
    if (self->sandbox && !kept_sandbox_is_open(self->sandbox)) {
        note_loss(run, self->sandbox->runs == 0);
        resident_release(run);
    }
    if (self->sandbox)
        return true;
    const struct resident_group *group = group_of(run);
    return run->refusal.code == ERR_NONE && group && group->waiters.count == 0 && take_idle(run);
}

bool resident_needs_first_load(const struct run *run)
{
    return keeps_resident(run) && !group_of(run);
}

/* The lead of a half of a batch has started before, and keeps its places as it keeps a claim. */
static bool may_give_up_places(const struct run *run)
{
    return run->guard.duty == DUTY_NONE && !run->attempt.was_executed;
}

static struct next on_woken(struct run *run)
{
    if (run->residency.group && may_give_up_places(run) && !must_not_start(run)) {
        throttling_release(run);
        return run_wait(run, WAIT_LOAD, on_woken);
    }
    stop_waiting(run);
    return go_to(run->residency.then);
}

static struct resident_group *make_group(const struct run *run)
{
    struct resident_group *group = NEW(struct resident_group);
    *group = (struct resident_group){ run->engine, run->preparation.plan.resident.key,
                                      .review.run = review };
    map_put(&run->engine->resident_groups, slice_of(group->key.text), group);
    return group;
}

struct next resident_await(struct run *run, run_step *then)
{
    struct residency *self = &run->residency;
    struct engine *engine = run->engine;
    if (run->refusal.code != ERR_NONE)
        return go_to(then);
    if (!keeps_resident(run))
        return sandbox_pool_make_room(engine, 0, &run->task) ? go_to(then)
                                                             : run_wait(run, WAIT_LOAD, then);

    struct resident_group *group = group_of(run);
    self->group = group = group ? group : make_group(run);
    self->then = then;
    count_waiting(group);
    list_insert_after(&group->waiters, self->has_lost_one ? NULL : group->waiters.last,
                      &self->in_group);
    engine->kept_sandboxes.waiting_mb += run->scheduling.memory.mb;
    engine_post(engine, &group->review);
    if (may_give_up_places(run) && group->load_ms == 0)
        throttling_release(run);
    else if (run->guard.duty != DUTY_NONE || run->throttling)
        engine_post_after(engine, &run->task, RESIDENT_PATIENCE_MS);
    return run_wait(run, WAIT_LOAD, on_woken);
}

void resident_begin_call(struct run *run, struct execution *execution)
{
    struct residency *self = &run->residency;
    if (!self->sandbox)
        return;
    execution->joins = &self->sandbox->holder;
    self->is_reused = kept_sandbox_count_run(self->sandbox);
}

bool resident_end_call(struct run *run)
{
    struct residency *self = &run->residency;
    struct outcome *outcome = &run->attempt.execution.outcome;
    if (!self->sandbox)
        return true;
    if (outcome->call != CALL_ANSWERED)
        kept_sandbox_retire(self->sandbox);
    resident_release(run);
    outcome->is_reused = self->is_reused;
    if (outcome->call == CALL_UNSENT)
        note_loss(run, !self->is_reused);
    return outcome->call != CALL_UNSENT;
}

void resident_release(struct run *run)
{
    stop_waiting(run);
    if (run->residency.sandbox)
        kept_sandbox_put_back(TAKE(run->residency.sandbox));
}

void resident_done(struct run *run)
{
    resident_release(run);
    capture_done(&run->residency.output);
    capture_done(&run->residency.errors);
    run->residency = (struct residency){ 0 };
}

void residents_done(struct engine *engine)
{
    map_clear(&engine->resident_groups, free_group);
}
