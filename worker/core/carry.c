/* The stages of a run that moves files: the lease and the loading before its plan, the unloading
 * after its execution, and what follows the commit of its workspace. */
#include "shared/base/clock.h"
#include "shared/policy/file_access.h"
#include "shared/record/result.h"
#include "worker/core/run.h"

#define LEASE_WAIT_LONGEST_MS 100
#define OUTAGE_WAIT_MS 500
/* So many runs may wait for the blob store, with their files, and leave their slots to others. */
#define STRANDED_MAX 32

static enum stage transfer(struct run *run, void (*work)(struct run *run), enum stage then)
{
    run->setback.code = ERR_NONE;
    return run_delegate(run, run->engine->transfers->pool, work, then);
}

void run_drop_run_files(struct run *run)
{
    run->engine->stranded_runs -= run->is_stranded;
    run->is_stranded = run->is_loaded = false;
    run_files_free(TAKE(run->run_files));
}

static bool needs_disk(const struct run *run)
{
    const char *workspace = run->request.workspace;
    return run->request.has_files || (workspace && !policy_pinned_folder(run->policy, workspace));
}

enum stage stage_lease(struct run *run)
{
    if (run_is_unwanted(run))
        return STAGE_GIVE_UP;
    if (run_is_refused(run))
        return STAGE_CLAIM;
    if (needs_disk(run) && disk_is_failing(&run->engine->disk))
        return run_await_disk(run);
    if (!run->run_files)
        run->run_files = run_files_new(run->engine->transfers, run->policy, run->request.workspace);
    if (!run->request.workspace)
        return STAGE_LOAD;
    if (!lease_take_local_lock(&run->run_files->lease, &run->task)) {
        request_shed(&run->request);
        return run_park(run, STAGE_LEASE);
    }
    lease_acquire(&run->run_files->lease, &run->task);
    return run_later(run, STAGE_LEASED);
}

enum stage stage_leased(struct run *run)
{
    switch (run->run_files->lease.answer) {
    case LEASE_YOURS:
    case LEASE_CREATED:
        return STAGE_LOAD;
    case LEASE_EXPIRED:
        error_record(&run->refusal, ERR_WORKSPACE_EXPIRED, 0,
                     "the workspace \"%.256s\" lay unused until %s, and its files are gone; "
                     "`runfleet workspace create` starts it afresh",
                     run->request.workspace,
                     clock_format(run->run_files->lease.head.expires_ms).text);
        return STAGE_CLAIM;
    case LEASE_LATER_RELEASE:
        error_record(&run->refusal, ERR_NOT_SUPPORTED, 0,
                     "the workspace \"%.256s\" is of a later release; upgrade this worker",
                     run->request.workspace);
        return STAGE_CLAIM;
    case LEASE_BUSY:
    case LEASE_UNAVAILABLE:
        break;
    }
    request_shed(&run->request);
    run_post_patiently(run, LEASE_WAIT_LONGEST_MS);
    return run_park(run, STAGE_LEASE);
}

static int try_to_load(struct run *run, struct error *err)
{
    struct request *request = &run->request;
    const struct unit *unit = run->unit;
    if (!request->input && run_read_request(run, err) < 0)
        return -1;
    struct limits limits = limits_resolve(unit ? &unit->limits : &(struct limits){ 0 },
                                          &request->limits, &run->policy->ceilings);
    const struct destination destination = {
        .unit_tree = run->tree_request.tree.text,
        .takes_links = file_access_is_free(run->policy, request, unit),
        .disk_bytes = (int64_t)(limits.amount[LIMIT_DISK_MB] * (double)MIB),
    };
    if (run_files_load(run->run_files, request, &destination, err) < 0)
        return -1;
    if (!*request->input_blob.text)
        return 0;
    run->input_digest = digest_of_json(request->input);
    return unit ? contracts_check(&unit->contracts, SIDE_INPUT, request->input, err) : 0;
}

static void load(struct run *run)
{
    struct error err;
    if (try_to_load(run, &err) == 0)
        return;
    run->setback = err;
    request_shed(&run->request);
}

enum stage stage_load(struct run *run)
{
    if (run_is_unwanted(run))
        return STAGE_GIVE_UP;
    if (run_is_refused(run))
        return STAGE_CLAIM;
    if (!run->has_slot)
        return run_with_slot(run, STAGE_LOAD);
    run_files_make_room(run->run_files);
    return transfer(run, load, STAGE_LOADED);
}

enum stage stage_loaded(struct run *run)
{
    if (run->setback.code == ERR_UNREACHABLE && !run_is_unwanted(run)) {
        loop_post_after(run->engine->loop, &run->task, OUTAGE_WAIT_MS);
        return run_park(run, STAGE_LOAD);
    }
    if (run->engine->disk.is_watched && store_is_at_fault(&run->setback))
        run_files_drop_copy(run->run_files);
    if (run_was_failed_by_disk(run, &run->setback))
        return run_await_room(run, &run->setback);
    run->refusal = run->setback;
    run->is_loaded = true;
    return STAGE_PLAN;
}

static void unload(struct run *run)
{
    const struct outcome *outcome = &run->execution.outcome;
    AUTO_JSON struct json *result = result_new();
    verdict_write(&run->plan, outcome, run->unit, &run->secrets, result);
    struct error err;
    if (run_files_unload(run->run_files, &run->plan, outcome, &run->secrets, run->may_wait, result,
                         &err) < 0)
        run->setback = err;
    else
        run->unloaded = TAKE(result);
}

enum stage stage_unload(struct run *run)
{
    if (!run->run_files || run->was_cut_short || run_progress(run) != PROGRESS_ENDED)
        return STAGE_CONCLUDE;
    run->may_wait = !run->engine->is_stopping;
    return transfer(run, unload, STAGE_UNLOADED);
}

/* What a run has made is worth waiting for. */
enum stage stage_unloaded(struct run *run)
{
    struct engine *engine = run->engine;
    if (run->unloaded)
        return STAGE_CONCLUDE;
    if (run->guard == GUARD_NONE && run_is_unwanted(run))
        return STAGE_GIVE_UP;
    if (!run->is_stranded && engine->stranded_runs < STRANDED_MAX) {
        run->is_stranded = true;
        engine->stranded_runs++;
        run_release_slot(run);
    }
    loop_post_after(engine->loop, &run->task, OUTAGE_WAIT_MS);
    return run_later(run, STAGE_UNLOAD);
}

bool run_has_commit(const struct run *run)
{
    return run->run_files && run->run_files->next_head.state == WORKSPACE_LIVE;
}

static void catch_up(struct run *run)
{
    run_files_catch_up(run->run_files);
}

enum stage stage_catch_up(struct run *run)
{
    struct run_files *run_files = run->run_files;
    lease_note_commit(&run_files->lease, &run_files->next_head, run_files->copy.cached_tree);
    return transfer(run, catch_up, STAGE_RECORD);
}
