/* The stages between admission and the claim: the input's contract, the workspace's tree, the
 * secrets and the plan. Each only notes a refusal, as the receipt still has the first word. */
#include "shared/policy/access.h"
#include "worker/core/run.h"
#include "worker/plan/compile.h"

static void check_input(struct run *run)
{
    struct error err;
    if (contracts_check(&run->unit->contracts, SIDE_INPUT, run->request.input, &err) < 0)
        run->refusal = err;
}

/* For `receipt resolve`. A receipt's life starts anew when it changes, so the contract gets two. */
static void show_contract(const struct run *run)
{
    const struct engine *engine = run->engine;
    if (engine->journal && run->guard != GUARD_NONE && run->request.kind == KIND_UNIT)
        journal_show_contract(engine->journal, run->unit, 2 * engine->receipts->lifetime_ms);
}

enum stage stage_check(struct run *run)
{
    if (run->refusal.code != ERR_NONE || !run->unit)
        return STAGE_PREPARE;
    show_contract(run);
    run->tree_request = (struct tree_request){
        .unit = run->unit,
        .policy = run->policy,
        .arrived_us = run->ticket->arrived_us,
        .done = &run->task,
    };
    if (!run->unit->contracts.schemas[SIDE_INPUT] || *run->request.input_blob.text)
        return STAGE_PREPARE;
    return run_compute(run, check_input, true, STAGE_PREPARE);
}

enum stage stage_prepare(struct run *run)
{
    if (run_is_refused(run))
        return STAGE_CLAIM;
    if (run_is_unwanted(run))
        return STAGE_GIVE_UP;
    if (run->guard == GUARD_WANTED && !run->has_peeked &&
        (run->request.moves_files ||
         (run->unit && environments_has_work_for(run->engine->environments, &run->tree_request))))
        return STAGE_PEEK;
    if (!run->unit || run->tree_request.is_answered || run->request.is_dry)
        return STAGE_PLAN;

    if (disk_is_failing(&run->engine->disk) &&
        environments_has_work_for(run->engine->environments, &run->tree_request))
        return run_await_disk(run);
    environments_request(run->engine->environments, &run->tree_request);
    if (run->tree_request.is_answered)
        return STAGE_PREPARED;
    request_shed(&run->request);
    return run_park(run, STAGE_PREPARED);
}

enum stage stage_prepared(struct run *run)
{
    if (run_is_unwanted(run))
        return STAGE_GIVE_UP;
    if (run->cancellation) {
        tree_request_done(&run->tree_request);
        return STAGE_CLAIM;
    }
    if (run_was_failed_by_disk(run, &run->tree_request.failure))
        return run_await_room(run, &run->tree_request.failure);
    run->refusal = run->tree_request.failure;
    return run_with_slot(run, STAGE_PLAN);
}

static void compile(struct run *run)
{
    const struct plan_spec order = {
        .request = &run->request,
        .unit = run->unit,
        .policy = run->policy,
        .tree = run->tree_request.tree.text,
        .staged_files = run->run_files ? &run->run_files->staged_files : NULL,
        .received_ms = run->received_ms,
        .python = run->engine->python,
        .has_containers = run->engine->has_containers,
        .variables = run->engine->variables,
        .secrets = &run->secrets,
        .run_id = run->id,
        .operation_key = run->operation_key.text,
    };
    struct error err;
    if ((!run->request.input && run_read_request(run, &err) < 0) ||
        vault_read(run->engine->vault, &run->request, run->unit, &run->secrets, &err) < 0 ||
        plan_compile(&order, &run->plan, &err) < 0)
        run->refusal = err;
    else
        image_require(&run->plan, &run->tree_request.image);
    request_shed(&run->request);
}

enum stage stage_plan(struct run *run)
{
    if (run_is_unwanted(run))
        return STAGE_GIVE_UP;
    if (run_is_refused(run))
        return STAGE_CLAIM;
    if (run->request.moves_files && !run->is_loaded && !run->request.is_dry)
        return STAGE_LEASE;
    return run_compute(run, compile, run->run_files || run->has_secrets || run_is_large(run),
                       STAGE_CLAIM);
}
