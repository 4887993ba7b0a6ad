#include "worker/core/keep_alive.h"

#include <stdlib.h>

#include "shared/base/text.h"
#include "shared/store/workspace.h"
#include "worker/core/run.h"
#include "worker/plan/keep_alive.h"
#include "worker/plan/tools.h"

/* It lasts while it has its sandbox, or any run. */
struct kept_workspace {
    struct engine *engine;
    struct link in_engine;
    char *name; /* Its key in the engine's `by_name`; NULL once no run may join it. */
    struct token id;
    int32_t partition;

    struct kept_sandbox *sandbox; /* NULL once that has ended. */
    struct run_files *folders;    /* Those that the sandbox has mounted. */
    struct cached_tree *unit_tree;
    struct sandbox_history history;
    struct memory_claim memory;
    size_t users;

    struct workspace head; /* As it was last saved from the sandbox. Owns no strings. */
    bool has_lost_changes; /* A run has left since then, and its own save had failed. */
    bool is_stale;         /* The workspace has changed elsewhere. */
    struct list runs;
    const struct run *turn;
    struct list waiters; /* Tasks. */
};

static char *name_of(const struct run *run)
{
    const char *tenant = run->policy->tenant;
    return string_format("%zu:%s%s", slice_of(tenant).size, tenant,
                         run->admission.request.workspace);
}

static const struct workspace *head_of(const struct run *run)
{
    return run->engine->ports->files.head(run->preparation.files);
}

static void wake_waiters(struct kept_workspace *kept)
{
    while (kept->waiters.first)
        engine_post(kept->engine, LIST_POP(&kept->waiters, struct task, link));
}

/* The end of a sandbox. */

static void unlist(struct kept_workspace *kept)
{
    AUTO_FREE char *name = TAKE(kept->name);
    if (name)
        map_remove(&kept->engine->kept_workspaces.by_name, slice_of(name));
}

static void free_workspace(struct kept_workspace *kept)
{
    const struct ports *ports = kept->engine->ports;
    unlist(kept);
    link_remove(&kept->in_engine);
    ports->files.close(kept->folders);
    ports->units.let_go_of_tree(kept->unit_tree);
    history_done(&kept->history);
    free(kept);
}

static void free_if_unused(struct kept_workspace *kept)
{
    if (!kept->sandbox && kept->runs.count == 0)
        free_workspace(kept);
}

static void on_change(struct kept_sandbox *sandbox, enum sandbox_state from)
{
    (void)from;
    struct kept_workspace *kept = sandbox->owner;
    if (sandbox->state != SANDBOX_ENDED)
        return;
    kept->sandbox = NULL;
    free_if_unused(kept);
}

/* Later runs neither join it nor wait for it. For a sandbox from which nothing more is saved. */
static void abandon(struct kept_workspace *kept)
{
    unlist(kept);
    if (kept->sandbox)
        kept_sandbox_retire(kept->sandbox);
}

void keep_alive_reconsider(struct engine *engine)
{
    LIST_FOR_EACH(kept, &engine->kept_workspaces.all, struct kept_workspace, in_engine) {
        if (!kept->sandbox)
            continue;
        const struct partition *partition =
            window_find(&engine->window, kept->sandbox->topic, kept->partition);
        if (!partition || partition->state != PARTITION_ACTIVE)
            kept_sandbox_retire(kept->sandbox);
    }
}

void kept_workspaces_done(struct engine *engine)
{
    LIST_FOR_EACH(kept, &engine->kept_workspaces.all, struct kept_workspace, in_engine)
        free_workspace(kept);
    map_done(&engine->kept_workspaces.by_name);
}

/* Memory. */

static void use_sandbox(struct run *run)
{
    struct kept_workspace *kept = run->keep_alive.workspace;
    struct scheduler *scheduler = &run->engine->scheduler;
    struct memory_claim *own = &run->scheduling.memory;
    memory_budget_release(&scheduler->memory, own);
    if (kept->users++ == 0) {
        kept->memory = (struct memory_claim){ .mb = own->mb, .topic = own->topic };
        memory_budget_grant(&scheduler->memory, &kept->memory);
    }
    own->mb = 0;
    run->keep_alive.sandbox = kept->sandbox;
    kept_sandbox_use(kept->sandbox);
}

static void stop_using(struct run *run)
{
    struct kept_workspace *kept = run->keep_alive.workspace;
    struct scheduler *scheduler = &run->engine->scheduler;
    kept_sandbox_put_back(TAKE(run->keep_alive.sandbox));
    if (--kept->users > 0)
        return;
    memory_budget_release(&scheduler->memory, &kept->memory);
    engine_post(run->engine, &scheduler->task);
}

/* If the run prepares again, it has to ask for memory of its own. */
static void restore_limits(struct run *run)
{
    scheduler_remove(run);
    scheduler_set_limits(run, &(struct error){ 0 });
}

/* The way into a sandbox. */

static bool takes_runs(const struct kept_workspace *kept)
{
    return kept->sandbox && !kept->sandbox->is_retired && kept_sandbox_is_open(kept->sandbox);
}

static bool is_of_policy(const struct kept_sandbox *sandbox, const struct policy *policy)
{
    return text_equal(sandbox->topic, policy->topic) &&
           text_equal(sandbox->policy_digest.text, policy->digest.text);
}

static void enter(struct run *run, struct kept_workspace *kept)
{
    run->keep_alive.workspace = kept;
    list_append(&kept->runs, &run->keep_alive.in_workspace);
}

static void end_turn(struct kept_workspace *kept, const struct run *run)
{
    if (kept->turn == run)
        kept->turn = NULL;
    wake_waiters(kept);
}

bool keep_alive_may_lease(struct run *run)
{
    AUTO_FREE char *name = name_of(run);
    struct kept_workspace *kept = map_get(&run->engine->kept_workspaces.by_name, slice_of(name));
    if (!kept)
        return true;
    bool may_join = takes_runs(kept) && is_of_policy(kept->sandbox, run->policy);
    if (may_join ? kept->turn != NULL : kept->runs.count > 0) {
        list_append(&kept->waiters, &run->task.link);
        return false;
    }
    if (may_join) {
        enter(run, kept);
        kept->turn = run;
    } else {
        abandon(kept);
    }
    return true;
}

/* While another run is in the sandbox, Redis may have yet to hear of its id. */
static bool is_current(const struct kept_workspace *kept, const struct workspace *head)
{
    bool is_named = text_equal(head->sandbox.text, kept->id.text) || kept->runs.count > 1;
    return is_named && head->created_ms == kept->head.created_ms &&
           head->revision == kept->head.revision &&
           text_equal(head->listing.text, kept->head.listing.text);
}

static int64_t wanted_ms(const struct run *run)
{
    int64_t asked_ms = run->admission.request.keep_alive_ms;
    return asked_ms < run->policy->keep_alive_ms ? asked_ms : run->policy->keep_alive_ms;
}

static void join(struct run *run, const struct kept_workspace *kept)
{
    struct scheduling *own = &run->scheduling;
    const struct limits *limits = &kept->sandbox->plan.limits;
    if (run_has_slot(run))
        scheduler_remove(run);
    keep_alive_adopt_limits(&run->admission.request, run->admission.unit, limits, &own->limits);
    own->memory.mb = (int64_t)limits->amount[LIMIT_MEMORY_MB];
    if (kept->users > 0)
        use_sandbox(run);
}

void keep_alive_note_lease(struct run *run, bool has_lease)
{
    struct keep_alive *self = &run->keep_alive;
    struct kept_workspace *kept = self->workspace;
    if (kept && has_lease && !is_current(kept, head_of(run))) {
        self->has_lost_sandbox = kept->is_stale = true;
        abandon(kept);
    }
    if (kept && has_lease && !kept->is_stale) {
        end_turn(kept, run);
        self->keeping = KEEPING_JOINS; /* If the sandbox has just ended, the check will say so. */
        if (takes_runs(kept))
            join(run, kept);
        return;
    }
    keep_alive_leave(run);
    if (!has_lease)
        return;
    self->has_lost_sandbox |= *head_of(run)->sandbox.text != '\0';
    self->keeping = wanted_ms(run) > 0 ? KEEPING_OPENS : KEEPING_NONE;
}

void keep_alive_note_slot(struct run *run)
{
    const struct keep_alive *self = &run->keep_alive;
    if (self->workspace && !self->sandbox && takes_runs(self->workspace))
        use_sandbox(run);
}

const char *keep_alive_unit_tree(const struct run *run)
{
    const struct keep_alive *self = &run->keep_alive;
    return self->workspace ? self->workspace->history.unit_tree.text
                           : run->preparation.tree.tree.text;
}

static struct plan_spec spec_of(const struct run *run)
{
    return (struct plan_spec){
        .request = &run->admission.request,
        .unit = run->admission.unit,
        .policy = run->policy,
        .tree = run->preparation.tree.tree.text,
        .secrets = &run->preparation.secrets,
    };
}

bool keep_alive_check(struct run *run)
{
    const struct kept_workspace *kept = run->keep_alive.workspace;
    if (!kept)
        return true;
    if (!takes_runs(kept))
        return false;
    const struct plan_spec spec = spec_of(run);
    struct plan *plan = &run->preparation.plan;
    struct error err;
    if (keep_alive_check_fit(&kept->history, &kept->sandbox->plan, &spec, plan, &err) == 0)
        return true;
    if (run->admission.request.ends_sandbox) {
        kept_sandbox_retire(kept->sandbox);
        return false;
    }
    run->refusal = err;
    return true;
}

/* Running. */

static void open_sandbox(struct run *run)
{
    struct engine *engine = run->engine;
    const struct workspace *head = head_of(run);
    const struct digest *unit_tree = &run->preparation.tree.tree;
    struct kept_workspace *kept = NEW(struct kept_workspace);
    *kept = (struct kept_workspace){
        .engine = engine,
        .name = name_of(run),
        .id = engine->ports->random_token(),
        .partition = run->ticket->partition->number,
        .folders = engine->ports->files.keep(run->preparation.files),
        .head = *head,
    };
    kept->head.tenant = kept->head.name = NULL;
    if (*unit_tree->text)
        kept->unit_tree = engine->ports->units.hold_tree(engine->environments, unit_tree);
    list_append(&engine->kept_workspaces.all, &kept->in_engine);
    map_put(&engine->kept_workspaces.by_name, slice_of(kept->name), kept);

    /* It is found by its workspace's name, so its key only has to be like no other. */
    const struct digest key = digest_of(slice_of(kept->id.text));
    const struct keeping_terms terms = {
        .key = key,
        .family = key,
        .policy = run->policy,
        .unit = run->admission.request.kind == KIND_UNIT ? run->admission.unit : NULL,
        .max_runs = INT64_MAX,
        .on_change = on_change,
        .owner = kept,
    };
    struct plan holder = keep_alive_plan_holder(&run->preparation.plan);
    kept->sandbox = sandbox_pool_open(engine, &terms, &holder);
    engine->ports->files.name_sandbox(run->preparation.files, &kept->id);
    enter(run, kept);
    use_sandbox(run);
}

/* A run that is not waiting for its sandbox may be reading its secrets on another thread. */
static void share_secrets(const struct kept_workspace *kept, const struct run *newcomer)
{
    LIST_FOR_EACH(run, &kept->runs, struct run, keep_alive.in_workspace)
        if (run == newcomer || run->wait == WAIT_SANDBOX)
            secrets_add_all(&run->preparation.secrets, &kept->history.secrets);
}

void keep_alive_begin(struct run *run, struct execution *execution)
{
    struct keep_alive *self = &run->keep_alive;
    const struct request *request = &run->admission.request;
    struct plan *plan = &run->preparation.plan;
    if (self->keeping == KEEPING_NONE)
        return;
    if (self->keeping == KEEPING_OPENS)
        open_sandbox(run);

    struct kept_workspace *kept = self->workspace;
    const struct plan_spec spec = spec_of(run);
    history_add(&kept->history, &spec, plan);
    share_secrets(kept, run);
    if (request->keep_alive_ms > 0 || request->ends_sandbox)
        self->sandbox->idle_ms = wanted_ms(run);
    plan->sandbox.has_network = self->sandbox->plan.sandbox.has_network;
    self->snapshot = keep_alive_split_snapshot(plan);
    execution->joins = &self->sandbox->holder;
    if (request->live.is_wanted) {
        run->engine->ports->files.step_aside(run->preparation.files);
        ticket_release_key(run->ticket);
    }
}

bool keep_alive_end(struct run *run)
{
    struct keep_alive *self = &run->keep_alive;
    const struct ports *ports = run->engine->ports;
    struct outcome *outcome = &run->attempt.execution.outcome;
    if (self->keeping == KEEPING_NONE && !self->has_lost_sandbox)
        return true;
    bool has_started = verdict_progress(&run->preparation.plan, outcome) != PROGRESS_NEVER_STARTED;
    if (self->keeping == KEEPING_NONE) {
        if (has_started)
            ports->files.name_sandbox(run->preparation.files, &(struct token){ "" });
        return true;
    }

    struct kept_workspace *kept = self->workspace;
    outcome->is_reused = self->keeping == KEEPING_JOINS;
    self->has_changes = has_started && self->snapshot.step_count > 0;
    if (!has_started && self->keeping == KEEPING_OPENS && kept->runs.count == 1) {
        ports->files.name_sandbox(run->preparation.files, &head_of(run)->sandbox);
        abandon(kept);
    }
    self->keep_ms = takes_runs(kept) ? self->sandbox->idle_ms : 0;
    self->is_alone = kept->runs.count == 1;
    return has_started || self->keeping == KEEPING_OPENS || outcome->stopped ||
           kept_sandbox_is_open(self->sandbox);
}

/* Saving. */

static struct next on_snapshot(struct run *run)
{
    struct keep_alive *self = &run->keep_alive;
    keep_alive_merge_snapshot(&run->preparation.plan, &run->attempt.execution.outcome,
                              &self->snapshot, &self->saving.outcome);
    secrets_add_all(&run->preparation.secrets, &self->workspace->history.secrets);
    return go_to(self->then);
}

static struct next take_snapshot(struct run *run)
{
    struct keep_alive *self = &run->keep_alive;
    struct kept_workspace *kept = self->workspace;
    struct engine *engine = run->engine;
    if (kept->turn) {
        list_append(&kept->waiters, &run->task.link);
        return run_wait(run, WAIT_SANDBOX, take_snapshot);
    }
    if (kept->is_stale) {
        error_record(&self->saving.outcome.end.error, ERR_WORKSPACE_CONFLICT, 0,
                     "the workspace has changed elsewhere");
        return go_to(on_snapshot);
    }
    kept->turn = run;
    engine->ports->files.rebase(run->preparation.files, &kept->head);
    keep_alive_leave_out(&kept->history, &self->snapshot, &run->preparation.plan);
    self->saving =
        (struct execution){ &self->snapshot, .done = &run->task, .joins = &self->sandbox->holder };
    engine->ports->executor.execute(engine->sandboxes, &self->saving);
    return run_wait(run, WAIT_SANDBOX, on_snapshot);
}

struct next keep_alive_snapshot(struct run *run, run_step *then)
{
    run->keep_alive.then = then;
    return go_to(run->keep_alive.snapshot.step_count > 0 ? take_snapshot : then);
}

void keep_alive_note_commit(struct run *run)
{
    struct kept_workspace *kept = run->keep_alive.workspace;
    if (!kept || kept->turn != run || !run->engine->ports->files.is_stored(run->preparation.files))
        return;
    const struct commit commit = prepare_commit(run);
    int64_t created_ms = kept->head.created_ms;
    if (commit.key)
        kept->head = *commit.head;
    kept->head.created_ms = created_ms;
    kept->has_lost_changes = run->keep_alive.has_changes = false;
}

static void end_if_due(struct kept_workspace *kept, const struct run *last)
{
    bool is_unwanted = kept->sandbox && kept->sandbox->idle_ms == 0;
    if (is_unwanted && kept->name)
        last->engine->ports->files.name_sandbox(last->preparation.files, &(struct token){ "" });
    if (is_unwanted || kept->has_lost_changes)
        abandon(kept);
}

void keep_alive_leave(struct run *run)
{
    struct keep_alive *self = &run->keep_alive;
    struct kept_workspace *kept = self->workspace;
    if (kept) {
        kept->has_lost_changes |= self->has_changes;
        link_remove(&self->in_workspace);
        if (kept->runs.count == 0)
            end_if_due(kept, run);
        if (self->sandbox)
            stop_using(run);
        if (self->keeping != KEEPING_NONE)
            restore_limits(run);
        end_turn(kept, run);
        free_if_unused(kept);
    }
    plan_done(&self->snapshot);
    outcome_done(&self->saving.outcome);
    *self = (struct keep_alive){ .has_lost_sandbox = self->has_lost_sandbox };
}

void keep_alive_describe(const struct run *run, struct json *result)
{
    const struct keep_alive *self = &run->keep_alive;
    const struct request *request = &run->admission.request;
    struct json *sandbox = json_get(result, "sandbox");
    if (!json_is_set(sandbox))
        return;
    if (self->keeping != KEEPING_NONE || request->keep_alive_ms > 0 || request->ends_sandbox) {
        bool is_lost = self->has_changes && self->is_alone &&
                       !run->engine->ports->files.is_stored(run->preparation.files);
        json_put_integer(sandbox, "keep_alive_seconds", is_lost ? 0 : self->keep_ms / 1000);
    }
    if (!self->has_lost_sandbox)
        return;
    json_put_boolean(sandbox, "lost", true);
    if (request->kind == KIND_TOOL)
        tools_tell_of_lost_sandbox(result);
}
