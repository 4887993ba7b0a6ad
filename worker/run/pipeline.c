/* The stages from a record to an outcome: decode and admit, then execute and conclude. */
#include <inttypes.h>
#include <string.h>

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/record/dead.h"
#include "shared/unit/admission.h"
#include "shared/unit/binding.h"
#include "worker/plan/compile.h"
#include "worker/plan/verdict.h"
#include "worker/run/run.h"

#define DERIVED_ID_DIGITS 32
#define INLINE_UNIT_ID "inline"

bool run_is_large(const struct run *run)
{
    return run->ticket->record->value.size > HEAVY_BYTES;
}

static char *derive_id(const struct run *run)
{
    const struct kafka_record *record = run->ticket->record;
    struct slice kept = kafka_record_header(record, HEADER_RUN_ID);
    if (text_trim(kept).size > 0 && kept.size <= REQUEST_ID_BYTES_MAX && utf8_is_valid(kept) &&
        !memchr(kept.data, '\0', kept.size))
        return memory_copy(kept.data, kept.size);

    AUTO_FREE char *identity = string_format("%s\n%" PRId32 "\n%" PRId64 "\n%" PRId64 "\n%s",
                                             record->topic, record->partition, record->offset,
                                             record->timestamp_ms, run->record_digest.text);
    return memory_copy(digest_of(slice_of(identity)).text, DERIVED_ID_DIGITS);
}

static void decode(struct run *run)
{
    struct request *request = &run->request;
    struct slice bytes = run->ticket->record->value;
    run->record_digest = digest_of(bytes);
    int status = run->policy->bound_unit
                     ? binding_decode(run->policy->document, bytes, request, &run->refusal)
                     : request_decode(bytes, request, &run->refusal);
    run->is_skipped = run->policy->bound_unit && status == 0;
    run->is_undecodable = status < 0;
    run->id = request->run_id ? string_copy(request->run_id) : derive_id(run);
    if (run->is_undecodable || run->is_skipped)
        return;

    const char *key = request->idempotency_key ? request->idempotency_key : run->id;
    run->operation_key = request_operation_key(run->policy->tenant, request->unit_id, key);
    run->request_hash = request_hash(request);
    run->input_digest = digest_of_json(request->input);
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
    run->unit = run->inline_unit;
    if (request->kind == KIND_UNIT && catalog_find(run->engine->catalog, request->unit_id,
                                                   request->unit_version, &run->unit, err) < 0)
        return -1;
    return admit_request(run->policy, request, run->unit, err);
}

/* A refusal is only noted. If the request may be guarded, its receipt still has the first word. */
enum stage stage_admit(struct run *run)
{
    if (run->refusal.code != ERR_NONE)
        return STAGE_CONCLUDE;
    if (run->is_skipped) {
        loop_post(run->engine->loop, run->engine->sink->on_skip);
        return STAGE_FINISHED;
    }
    if (run_is_unwanted(run))
        return STAGE_GIVE_UP;
    struct registry *registry = run->request.kind == KIND_UNIT ? run->engine->registry : NULL;
    if (registry && !registry_await(registry, run->ticket->arrived_us, &run->task)) {
        run->is_parked = true; /* It keeps its slot, as the wait is a round trip or an outage. */
        return run_later(run, STAGE_ADMIT);
    }

    struct error err;
    if (admit(run, &err) < 0)
        run->refusal = err;
    if (run->request.kind != KIND_UNIT || !run->unit ||
        unit_side_effect(run->unit) != SIDE_EFFECT_NO)
        run->guard = GUARD_WANTED;
    return STAGE_CHECK;
}

void run_check_deadline(struct run *run)
{
    if (run->refusal.code == ERR_NONE && clock_unix_ms() > run->request.deadline_ms)
        error_record(&run->refusal, ERR_DEADLINE_PASSED, 0,
                     "the deadline %s had passed before the run could start",
                     clock_format(run->request.deadline_ms).text);
}

enum stage stage_execute(struct run *run)
{
    if (run_is_unwanted(run))
        return STAGE_GIVE_UP;
    run->attempt = run->guard == GUARD_NONE ? 1 : run->reply.starts;
    run->started_ms = clock_unix_ms();
    run->was_executed = true;
    plan_set_attempt(&run->plan, run->attempt);
    run->execution = (struct execution){ .plan = &run->plan, .done = &run->task };
    sandbox_execute(run->engine->sandboxes, &run->execution);
    return run_later(run, STAGE_EXECUTED);
}

enum stage stage_executed(struct run *run)
{
    const struct outcome *outcome = &run->execution.outcome;
    bool has_ended = verdict_progress(&run->plan, outcome) == PROGRESS_ENDED;
    bool is_whole = has_ended && outcome->step_count == run->plan.step_count &&
                    outcome->steps[outcome->step_count - 1].exit.signal == 0;
    /* What a guarded run has done must be kept, even if we cut the collecting of it short. */
    if (outcome->stopped && !(run->guard == GUARD_NONE ? is_whole : has_ended))
        return STAGE_GIVE_UP;
    return STAGE_CONCLUDE;
}

/* The slot is kept until the outcome has become a result, which bounds the memory of outcomes. */
enum stage stage_conclude(struct run *run)
{
    const struct outcome *outcome = &run->execution.outcome;
    size_t size = run->reply.result.size;
    for (size_t i = 0; i < PLAN_STEPS_MAX; i++)
        size += outcome->steps[i].output.bytes.size + outcome->steps[i].errors.bytes.size;
    bool has_contract = run->was_executed && run->unit && run->unit->contracts.schemas[SIDE_OUTPUT];
    return run_compute(run, run_describe, has_contract || size > HEAVY_BYTES, STAGE_SETTLE);
}
