#include "worker/core/prepare.h"

#include "shared/policy/file_access.h"
#include "shared/record/tick.h"
#include "worker/core/fault.h"
#include "worker/core/gather.h"
#include "worker/core/run.h"
#include "worker/plan/batch.h"
#include "worker/plan/resident.h"

#define LEASE_POLL_LONGEST_MS 100

/* The unit's files. */

static struct tree_request *tree_request_of(struct run *run)
{
    struct tree_request *tree = &run->preparation.tree;
    tree->unit = run->admission.unit;
    tree->policy = run->policy;
    tree->arrived_us = run->ticket->arrived_us;
    tree->done = &run->task;
    return tree;
}

static bool needs_fetching(struct run *run)
{
    const struct engine *engine = run->engine;
    return run->admission.unit &&
           engine->ports->units.needs_fetching(engine->environments, tree_request_of(run));
}

static struct next on_tree(struct run *run)
{
    struct tree_request *tree = &run->preparation.tree;
    /* An answer that is still to come would end whatever the run waits for next. */
    if (run->cancellation || !tree->is_answered) {
        run->engine->ports->units.release_tree(tree);
        return go_to(prepare_next);
    }
    if (disk_has_caused(&run->engine->disk, &tree->failure))
        return disk_await_room(run, &tree->failure);
    if (tree->failure.code != ERR_NONE)
        return guard_refuse_with(run, &tree->failure);
    return go_to(prepare_next);
}

static struct next get_tree(struct run *run)
{
    struct engine *engine = run->engine;
    if (disk_is_failing(&engine->disk) && needs_fetching(run))
        return go_to(disk_await_repair);
    engine->ports->units.request_tree(engine->environments, tree_request_of(run));
    if (run->preparation.tree.is_answered)
        return go_to(on_tree);
    admit_drop_input(run);
    /* Otherwise those behind it would follow, find the place taken, and lose their turns. */
    const char *quota_line = throttling_line_to_keep(run);
    if (quota_line)
        return parking_wait_in_line(run, WAIT_BUILD, quota_line, on_tree);
    return parking_wait(run, WAIT_BUILD, run->admission.unit->manifest->unit_id, on_tree);
}

/* The workspace's lease. */

static struct next on_lease(struct run *run)
{
    struct error err;
    int status = run->engine->ports->files.check_lease(run->preparation.files, &err);
    keep_alive_note_lease(run, status > 0);
    if (status < 0)
        return guard_refuse_with(run, &err);
    if (status > 0) {
        run->preparation.files_state = FILES_LEASED;
        return go_to(prepare_next);
    }
    admit_drop_input(run);
    run_poll_later(run, LEASE_POLL_LONGEST_MS);
    return parking_wait(run, WAIT_WORKSPACE, run->admission.request.workspace, prepare_next);
}

static struct next get_lease(struct run *run)
{
    struct preparation *self = &run->preparation;
    struct engine *engine = run->engine;
    const char *workspace = run->admission.request.workspace;
    bool needs_disk = run->admission.request.has_files ||
                      (workspace && !policy_pinned_folder(run->policy, workspace));
    if (needs_disk && disk_is_failing(&engine->disk))
        return go_to(disk_await_repair);
    if (!self->files)
        self->files = engine->ports->files.open(engine->transfers, run->policy, workspace);
    if (!workspace) {
        self->files_state = FILES_LEASED;
        return go_to(prepare_next);
    }
    if (!engine->ports->files.lock(self->files, &run->task) || !keep_alive_may_lease(run)) {
        admit_drop_input(run);
        return parking_wait(run, WAIT_WORKSPACE, run->admission.request.workspace, prepare_next);
    }
    engine->ports->files.ask_for_lease(self->files, &run->task);
    return run_wait(run, WAIT_REPLY, on_lease);
}

/* The request's files, and the workspace's. */

static int try_to_load(struct run *run, struct error *err)
{
    struct request *request = &run->admission.request;
    if (admit_restore_input(run, err) < 0)
        return -1;
    const struct file_target target = {
        .unit_tree = keep_alive_unit_tree(run),
        .takes_links = file_access_is_free(run->policy, request, run->admission.unit),
        .disk_bytes = (int64_t)(run->scheduling.limits.amount[LIMIT_DISK_MB] * (double)MIB),
    };
    if (run->engine->ports->files.load(run->preparation.files, request, &target, err) < 0)
        return -1;
    return *request->input_blob.text ? admit_blob_input(run, err) : 0;
}

static void load(struct run *run)
{
    struct error err;
    bool has_failed = try_to_load(run, &err) < 0;
    run->preparation.load_failure = has_failed ? err : (struct error){ 0 };
    if (has_failed)
        admit_drop_input(run);
}

static struct next on_loaded(struct run *run)
{
    struct preparation *self = &run->preparation;
    struct engine *engine = run->engine;
    const struct error *failure = &self->load_failure;
    if (failure->code == ERR_UNREACHABLE) {
        engine_post_after(engine, &run->task, FAULT_OUTAGE_WAIT_MS);
        return parking_wait(run, WAIT_REDIS, "blobs", prepare_next);
    }
    if (engine->disk.is_watched && fault_is_disks(failure))
        engine->ports->files.drop_copy(self->files);
    if (disk_has_caused(&engine->disk, failure))
        return disk_await_room(run, failure);
    if (failure->code != ERR_NONE)
        return guard_refuse_with(run, failure);
    self->files_state = FILES_LOADED;
    return go_to(prepare_next);
}

static struct next get_files(struct run *run)
{
    if (!run_has_slot(run))
        return scheduler_await_slot_in_order(run, prepare_next);
    keep_alive_note_slot(run);
    if (throttling_lacks_places(run))
        return throttling_take_places(run, prepare_next);
    run->engine->ports->files.make_room(run->preparation.files, run->keep_alive.keeping);
    return run_transfer(run, load, on_loaded);
}

/* The plan. */

static void compile(struct run *run)
{
    struct preparation *self = &run->preparation;
    const struct engine *engine = run->engine;
    const struct generation *generation = run->provenance.generation;
    const struct plan_spec spec = {
        .request = &run->admission.request,
        .unit = run->admission.unit,
        .policy = run->policy,
        .limits = &run->scheduling.limits,
        .tree = self->tree.tree.text,
        .staged_files = self->files ? engine->ports->files.staged(self->files) : NULL,
        .received_ms = run->received_ms,
        .python = engine->python,
        .has_containers = engine->has_containers,
        .keeping = run->keep_alive.keeping,
        .variables = &generation->variables,
        .secrets = &self->secrets,
        .run_id = run->id,
        .operation_key = run->admission.operation_key.text,
        .tick = record_is_tick(run->provenance.record) ? run->provenance.record->offset : 0,
    };
    struct error err;
    if (admit_restore_input(run, &err) < 0 ||
        engine->ports->units.read_secrets(generation->vault, spec.request, spec.unit,
                                          &self->secrets, &err) < 0 ||
        plan_compile(&spec, &self->plan, &err) < 0) {
        run->refusal = err;
    } else {
        image_require(&self->plan, &self->tree.image);
        resident_identify(&spec, &self->plan);
    }
    admit_drop_input(run);
}

/* Without a slot, only a small plan may be kept. A record that may have killed a worker does all
 * its work in its slot, and a run with a quota takes its places there before it claims. */
static bool can_claim_early(const struct run *run)
{
    return run->admission.is_guarded && !run_is_large(run) && !run->ticket->past.is_watched &&
           !run->throttling;
}

struct next prepare_compile(struct run *run, run_step *then)
{
    bool is_heavy = run->preparation.files || run_is_large(run) || run->admission.has_secrets;
    if (run->member.batch) /* It may have those of a batch that was halved. */
        secrets_done(&run->preparation.secrets);
    return run_compute(run, compile, is_heavy, then);
}

static struct next get_plan(struct run *run)
{
    if (!run_has_slot(run) && !(can_claim_early(run) && scheduler_ask_to_claim_early(run)))
        return scheduler_await_slot_in_order(run, prepare_next);
    return prepare_compile(run, guard_begin);
}

/* The places come first, so that a batch gathers only runs that a quota lets start. */
static struct next get_batch(struct run *run)
{
    if (throttling_lacks_places(run))
        return throttling_take_places(run, prepare_next);
    return go_to(gather_join);
}

struct next prepare_next(struct run *run)
{
    const struct preparation *self = &run->preparation;
    const struct request *request = &run->admission.request;
    if (run_is_unwanted(run))
        return go_to(run_give_up);
    if (admit_is_outdated(run))
        return go_to(admit_again);
    if (run->admission.is_parent)
        return go_to(element_fan_out);
    if (run_is_refused(run))
        return go_to(guard_refuse);
    if (key_chain_is_ahead(run) && !gather_suits(run))
        return go_to(key_chain_put_back);
    if (request->is_dry)
        return go_to(get_plan);
    if (throttling_must_queue(run))
        return go_to(throttling_queue);

    /* What has run before needs no build, no files and no place, so the receipt is asked first. */
    bool lacks_tree = run->admission.unit && !self->tree.is_answered;
    if (run->admission.is_guarded && !run->guard.has_peeked &&
        (request->moves_files || run->throttling || (lacks_tree && needs_fetching(run))))
        return go_to(guard_peek);
    if (lacks_tree)
        return go_to(get_tree);
    if (request->moves_files && self->files_state != FILES_LOADED)
        return go_to(self->files_state == FILES_WANTED ? get_lease : get_files);
    return go_to(gather_suits(run) ? get_batch : get_plan);
}

static void close_files(struct run *run)
{
    struct preparation *self = &run->preparation;
    if (self->files) {
        keep_alive_leave(run);
        run->engine->ports->files.close(TAKE(self->files));
    }
    self->files_state = FILES_WANTED;
    plan_done(&self->plan);
}

void prepare_drop_files(struct run *run)
{
    resident_release(run); /* The next plan may have another key. */
    close_files(run);
    secrets_done(&run->preparation.secrets);
}

void prepare_release(struct run *run)
{
    close_files(run);
    run->engine->ports->units.release_tree(&run->preparation.tree);
}

void prepare_done(struct run *run)
{
    prepare_release(run);
    secrets_done(&run->preparation.secrets);
    run->preparation = (struct preparation){ 0 };
    run->keep_alive.has_lost_sandbox = false;
}

const struct plan *prepare_plan_for(struct run *run, int64_t attempt)
{
    struct plan *plan = &run->preparation.plan;
    if (plan->batch.size > 0) {
        const struct batch_entry *entry = &plan->batch.own_entry;
        plan->batch.own_entry.attempt = attempt;
        batch_fill(plan, run->engine->ports->random_token(), &entry, 1);
        attempt = 0;
    }
    if (plan_is_resident(plan))
        resident_address(plan, run->engine->ports->random_token(), attempt);
    else if (attempt > 0)
        plan_set_attempt(plan, attempt);
    return plan;
}

struct commit prepare_commit(const struct run *run)
{
    const struct run_files *files = run->preparation.files;
    return files ? run->engine->ports->files.commit(files) : (struct commit){ 0 };
}
