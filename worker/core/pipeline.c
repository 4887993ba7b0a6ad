/* The stages from a record to an outcome: decode and admit, then execute and conclude. */
#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/policy/access.h"
#include "shared/policy/admission.h"
#include "shared/policy/binding.h"
#include "shared/record/large.h"
#include "shared/record/run_id.h"
#include "worker/plan/compile.h"

#include "worker/core/run.h"

#define INLINE_UNIT_ID "inline"
/* Of the output of a run that is put aside. */
#define ASIDE_BYTES_MAX (4 * KIB)

bool run_is_large(const struct run *run)
{
    return run->ticket->record->value.size > HEAVY_BYTES;
}

int run_read_request(struct run *run, struct error *err)
{
    const struct policy *policy = run->provenance.policy;
    const struct kafka_record *record = run->provenance.record;
    request_done(&run->request);
    if (provenance_check(&run->provenance, err) < 0)
        return -1;
    int status = policy->bound_unit ? binding_read(policy->document, record, &run->request, err)
                                    : request_decode(record->value, &run->request, err);
    context_read_headers(run->ticket->record, &run->request.context);
    if (provenance_crosses_tenants(&run->provenance)) { /* Its rejection would repeat these. */
        run->request.labels = NULL;
        context_done(&run->request.context);
    }
    if (status >= 0 && kafka_record_header(run->ticket->record, HEADER_LARGE_OUTPUT).data)
        request_offer_large_output(&run->request);
    if (kafka_record_header(run->ticket->record, HEADER_DRY_RUN).data)
        run->request.is_dry = true;
    return status;
}

static char *idempotency_key_of(const struct run *run)
{
    if (run->request.idempotency_key)
        return string_copy(run->request.idempotency_key);
    char *event_key = run->policy->dedupes_events ? context_event_key(&run->request.context) : NULL;
    return event_key ? event_key : string_copy(run->id);
}

static void decode(struct run *run)
{
    struct request *request = &run->request;
    const struct kafka_record *record = run->ticket->record;
    run->record_digest = digest_of(record->value);
    int status = run_check_deaths(run, DEATHS_TO_IGNORE, &run->refusal);
    if (status == 0)
        status = run_read_request(run, &run->refusal);
    run->is_skipped = run->policy->bound_unit && status == 0;
    run->is_undecodable = status < 0;
    if (!run->id)
        run->id = request->run_id ? string_copy(request->run_id)
                                  : run_id_derive(record, &run->record_digest);
    /* Under the wrong tenant, not even a receipt may answer it. */
    if (run->is_undecodable || run->is_skipped ||
        provenance_check_tenant(&run->provenance, &run->refusal) < 0)
        return;

    AUTO_FREE char *key = idempotency_key_of(run);
    run->operation_key = request_operation_key(run->policy->tenant, request->unit_id, key);
    run->request_hash = request_hash(request);
    run->input_digest = digest_of_json(request->input);
    if (json_get(request->document, "collect"))
        run->collect_digest = digest_of_json(json_get(request->document, "collect"));
    if (request->kind == KIND_INLINE) {
        AUTO_JSON struct json *manifest =
            manifest_for_source(INLINE_UNIT_ID, json_get_string(request->body, "source"), NULL);
        AUTO_PROBLEMS struct problems problems = { 0 };
        run->inline_unit = unit_new(manifest, "", &problems);
        problems_to_error(&problems, ERR_INVALID_REQUEST, &run->refusal);
    }
}

enum stage stage_decode(struct run *run)
{
    return run_compute(run, decode, run_is_large(run), STAGE_ADMIT);
}

static int admit(struct run *run, struct error *err)
{
    const struct request *request = &run->request;
    if (admit_kind(run->policy, request, err) < 0)
        return -1;
    if (run->policy->dedupes_events &&
        context_check_event(run->ticket->record, &request->context, err) < 0)
        return -1;
    if (request->live.is_wanted && !run->engine->broadcaster)
        return error_set(err, ERR_NOT_SUPPORTED,
                         "`runfleet-worker once` has no Redis, so nobody could watch a `live` "
                         "run; leave that out, or send the request to a fleet");
    run->unit = run->inline_unit;
    if (request->kind == KIND_UNIT && catalog_find(run->engine->catalog, request->unit_id,
                                                   request->unit_version, &run->unit, err) < 0)
        return -1;
    return admit_request(run->policy, request, run->unit, err);
}

bool run_knows_registry(struct run *run)
{
    struct registry *registry = run->request.kind == KIND_UNIT ? run->engine->registry : NULL;
    run->is_parked = registry && !registry_await(registry, run->ticket->arrived_us, &run->task);
    return !run->is_parked;
}

bool run_is_revoked(const struct run *run, struct error *ret_cause)
{
    const struct unit *found;
    return run->request.kind == KIND_UNIT &&
           catalog_find(run->engine->catalog, run->unit->manifest->unit_id,
                        run->unit->manifest->version, &found, ret_cause) < 0;
}

enum stage run_recheck_unit(struct run *run)
{
    if (!run->unit || run_is_refused(run))
        return run_hold_if_refused(run, STAGE_CLAIM);
    if (!run_knows_registry(run))
        return run_later(run, STAGE_CLAIM);
    struct error err;
    if (!run_is_revoked(run, &err))
        return STAGE_CLAIM;
    if (run->request.unit_version > 0) {
        run->refusal = err;
        return run_hold_if_refused(run, STAGE_CLAIM);
    }
    run_rewind(run); /* It named no version, so it gets the one before. */
    return STAGE_VET;
}

/* A refusal is only noted. If the request may be guarded, its receipt still has the first word. */
enum stage stage_admit(struct run *run)
{
    run->is_identified = true;
    if (run->refusal.code != ERR_NONE)
        return STAGE_CONCLUDE;
    if (run->is_skipped) {
        loop_post(run->engine->loop, run->engine->sink->on_skip);
        return STAGE_FINISHED;
    }
    if (run_is_unwanted(run))
        return STAGE_GIVE_UP;
    run_note_cancel(run);
    enum stage detour = run_heed_topic_hold(run, STAGE_ADMIT);
    if (detour != STAGE_ADMIT)
        return detour;
    if (!run_knows_registry(run))
        return run_later(run, STAGE_ADMIT);

    struct error err;
    if (admit(run, &err) < 0 || run_check_deaths(run, DEATHS_TO_REFUSE, &err) < 0)
        run->refusal = err;
    run->has_secrets = access_has_secrets(&run->request, run->unit);
    if (run->request.kind != KIND_UNIT || !run->unit || run->request.workspace ||
        access_can_write(&run->request) || unit_side_effect(run->unit) != SIDE_EFFECT_NO)
        run->guard = run->request.is_dry ? GUARD_NONE : GUARD_WANTED;
    if (run->guard == GUARD_WANTED) {
        AUTO_FREE char *key = idempotency_key_of(run);
        run_describe_operation(run, key);
    }
    return STAGE_CHECK;
}

bool run_is_refused(struct run *run)
{
    if (run->refusal.code == ERR_NONE && run->cancellation)
        run_describe_cancellation(run, &run->refusal);
    if (run->refusal.code == ERR_NONE && clock_unix_ms() > run->request.deadline_ms)
        error_record(&run->refusal, ERR_DEADLINE_PASSED, 0,
                     "the deadline %s had passed before the run could start",
                     clock_format(run->request.deadline_ms).text);
    return run->refusal.code != ERR_NONE;
}

struct broadcast *run_broadcast(struct run *run)
{
    if (!run->broadcast && run->request.live.is_wanted && run->engine->broadcaster)
        run->broadcast = broadcast_new(run->engine->broadcaster, run->policy->tenant, run->id);
    return run->broadcast;
}

enum stage stage_execute(struct run *run)
{
    if (run_is_unwanted(run))
        return STAGE_GIVE_UP;
    if (run_is_refused(run))
        return STAGE_CONCLUDE;
    run->attempt = run->guard == GUARD_NONE ? run->earlier_attempts + 1 : run->reply.starts;
    run->started_ms = clock_unix_ms();
    run->was_executed = true;
    run_note_opening(run);
    plan_set_attempt(&run->plan, run->attempt);
    run->execution = (struct execution){ .plan = &run->plan, .done = &run->task };
    if (run_broadcast(run))
        broadcast_attach(run->broadcast, &run->request.live, &run->execution, &run->secrets);
    run->execution.can_wait = engine_is_crowded(run->engine);
    sandbox_execute(run->engine->sandboxes, &run->execution);
    return run_later(run, STAGE_EXECUTED);
}

enum stage stage_executed(struct run *run)
{
    const struct outcome *outcome = &run->execution.outcome;
    run_count_attempt(run);
    if (run->broadcast)
        broadcast_detach(run->broadcast);
    bool has_ended = verdict_progress(&run->plan, outcome) == PROGRESS_ENDED;
    bool is_whole = has_ended && outcome->step_count == run->plan.step_count &&
                    outcome->steps[outcome->step_count - 1].exit.signal == 0;
    run->was_cut_short = outcome->stopped && run->cancellation && !is_whole;
    /* What a guarded run has done must be kept, even if we cut the collecting of it short. */
    if (outcome->stopped && !run->cancellation &&
        !(run->guard == GUARD_NONE ? is_whole : has_ended))
        return STAGE_GIVE_UP;
    return STAGE_UNLOAD;
}

/* A cancellation is an end, once the run has been seen to die of it. */
enum progress run_progress(const struct run *run)
{
    const struct outcome *outcome = &run->execution.outcome;
    if (!run->was_executed)
        return PROGRESS_NEVER_STARTED;
    enum progress progress = verdict_progress(&run->plan, outcome);
    bool was_seen = run->was_cut_short && outcome->step_count > run->plan.main_step;
    return progress == PROGRESS_UNKNOWN && was_seen ? PROGRESS_ENDED : progress;
}

static void conclude(struct run *run)
{
    request_shed(&run->request);
    run_describe(run);
    run->retry_wait_ms = run_retry_wait(run);
}

/* Nothing waits for its result but a trail that gathers anyway: no receipt, lease, watcher or later
 * record of its key. A record that may have killed a worker does everything in its slot. */
static bool can_conclude_later(const struct run *run, size_t size)
{
    const struct ticket *ticket = run->ticket;
    return run->execution.can_wait && run->engine->window.turns.count > 0 &&
           size <= ASIDE_BYTES_MAX && !run_is_large(run) && run->guard == GUARD_NONE &&
           !run->run_files && !run->broadcast && !ticket->next_of_key && !ticket->past.is_watched;
}

/* Whether its record is to be a dead letter. During a deploy, some workers may lack a new unit. */
static bool deserves_another_chance(const struct run *run)
{
    bool lacks_unit = run->refusal.code == ERR_UNIT_NOT_FOUND && run->earlier_attempts == 0 &&
                      !run->request.is_dry;
    return run->is_undecodable ||
           (!run->is_replay && (lacks_unit || run->ticket->past.deaths >= DEATHS_TO_REFUSE));
}

/* The slot is kept until a large outcome has become a result, which bounds the memory of outcomes.
 */
enum stage stage_conclude(struct run *run)
{
    size_t size = run->reply.result.size + outcome_bytes(&run->execution.outcome);
    bool has_contract = run->was_executed && run->unit && run->unit->contracts.schemas[SIDE_OUTPUT];
    run_note_end(run);
    run->is_concluded = true;
    run->finished_ms = clock_unix_ms();
    run->is_dead_letter = deserves_another_chance(run);
    if (has_contract || run->unloaded || size > HEAVY_BYTES ||
        (run->policy->audits_content && run_is_large(run)))
        return run_delegate(run, run->engine->pool, conclude, STAGE_SETTLE);
    return can_conclude_later(run, size) ? run_put_aside(run, STAGE_DESCRIBE) : STAGE_DESCRIBE;
}

enum stage stage_describe(struct run *run)
{
    conclude(run);
    return STAGE_SETTLE;
}
