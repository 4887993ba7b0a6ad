#include "worker/core/admit.h"

#include <stdlib.h>

#include "shared/policy/access.h"
#include "shared/policy/admission.h"
#include "shared/policy/bound_record.h"
#include "shared/record/large.h"
#include "shared/record/rerun.h"
#include "shared/record/run_id.h"
#include "shared/record/tick.h"
#include "worker/core/fanout.h"
#include "worker/core/measure.h"
#include "worker/core/pause.h"
#include "worker/core/run.h"

static bool has_offer_of_large_output(const struct run *run)
{
    return kafka_record_header(run->ticket->record, HEADER_LARGE_OUTPUT).data != NULL;
}

static bool takes_batches(const struct run *run)
{
    return run->admission.unit && run->admission.unit->batching.max > 0;
}

/* Gives 0 for a record that its bound topic skips, and 1 for any other that can be read. */
static int read_request(struct run *run, struct error *err)
{
    struct request *request = &run->admission.request;
    const struct policy *policy = run->provenance.policy;
    const struct kafka_record *record = run->provenance.record;
    request_done(request);
    if (provenance_check(&run->provenance, err) < 0)
        return -1;
    int status = policy->binding || run->parent                    ? element_read_request(run, err)
                 : request_decode(record->value, request, err) < 0 ? -1
                                                                   : 1;
    context_read_headers(run->ticket->record, &request->context);
    if (provenance_crosses_tenants(&run->provenance)) { /* Its rejection would repeat these. */
        request->labels = NULL;
        context_done(&request->context);
    }
    if (status >= 0 && has_offer_of_large_output(run) && !takes_batches(run))
        request_offer_large_output(request);
    if (kafka_record_header(run->ticket->record, HEADER_DRY_RUN).data)
        request->is_dry = true;
    if (run->provenance.opened && rerun_read(run->ticket->record).ignores_deadline)
        request->deadline_ms = INT64_MAX;
    return status;
}

static void identify_operation(struct run *run)
{
    struct admission *self = &run->admission;
    const struct request *request = &self->request;
    self->idempotency_key = admit_idempotency_key(run->policy, request, self->decoded_id);
    self->operation_key =
        request_operation_key(run->policy->tenant, request->unit_id, self->idempotency_key);
    self->request_hash = request_hash(request);
    self->input_digest = digest_of_json(request->input);
    if (json_get(request->document, "collect"))
        self->collect_digest = digest_of_json(json_get(request->document, "collect"));
}

static void decode(struct run *run)
{
    struct admission *self = &run->admission;
    const struct kafka_record *record = run->ticket->record;
    const struct fanout *fanout = run->ticket->fanout;
    self->record_digest = fanout ? fanout->record_digest : digest_of(record->value);
    int status = suspect_check_deaths(run, DEATHS_TO_IGNORE, &run->refusal) < 0
                     ? -1
                     : read_request(run, &run->refusal);
    self->is_skipped = status == 0;
    self->is_undecodable = status < 0;
    const char *stated_id = fanout ? run->id : self->request.run_id;
    self->decoded_id =
        stated_id ? string_copy(stated_id) : run_id_derive(record, &self->record_digest);
    if (status <= 0 ||
        admit_tenant(run->provenance.policy, run->provenance.record, &run->refusal) < 0 ||
        self->is_parent)
        return;
    identify_operation(run);
    if (self->request.kind == KIND_INLINE)
        admit_make_inline_unit(&self->request, &self->inline_unit, &run->refusal);
}

static int check_policy(struct run *run, struct error *err)
{
    struct admission *self = &run->admission;
    const struct request *request = &self->request;
    if (admit_kind(run->policy, request, err) < 0)
        return -1;
    if (run->policy->dedupes_events &&
        context_check_event(run->ticket->record, &request->context, err) < 0)
        return -1;
    if (request->live.is_wanted && !run->engine->broadcaster)
        return error_set(err, ERR_NOT_SUPPORTED,
                         "`runfleet-worker once` has no Redis, so nobody could watch a `live` "
                         "run; leave that out, or send the request to a fleet");
    self->unit = self->inline_unit;
    if (request->kind == KIND_UNIT &&
        catalog_find(&run->engine->generation->catalog, request->unit_id, request->unit_version,
                     &self->unit, err) < 0)
        return -1;
    if (takes_batches(run) && has_offer_of_large_output(run)) /* It would have to go alone. */
        request_withdraw_large_output(&self->request);
    if (admit_request(run->policy, request, self->unit, err) < 0)
        return -1;
    return suspect_check_deaths(run, DEATHS_TO_REFUSE, err);
}

/* A unit that is not found may have run before, and may have had a side effect then. */
static bool may_have_side_effect(const struct request *request, const struct unit *unit)
{
    return request->kind != KIND_UNIT || !unit || request->workspace || access_can_write(request) ||
           unit_side_effect(unit) != SIDE_EFFECT_NO;
}

/* A tick may be sent twice, so it needs a receipt even without a side effect. That must not cost a
 * harmless unit its retries. */
static void decide_on_receipt(struct run *run)
{
    struct admission *self = &run->admission;
    bool is_harmless = !may_have_side_effect(&self->request, self->unit);
    self->is_guarded =
        !self->request.is_dry && (!is_harmless || record_is_tick(run->provenance.record));
    self->is_idempotent =
        self->unit &&
        (unit_is_idempotent(self->unit) ||
         (is_harmless && json_integer(json_at(self->unit->extras, "/retry/max_attempts"), 1) > 1));
}

static void check_input(struct run *run)
{
    const struct admission *self = &run->admission;
    struct error err;
    if (contracts_check(&self->unit->contracts, SIDE_INPUT, self->request.input, &err) < 0)
        run->refusal = err;
}

/* `receipt resolve` checks an output against this. Each change of a receipt starts its lifetime
 * anew, so the contract is kept for two lifetimes. */
static void show_contract(const struct run *run)
{
    const struct engine *engine = run->engine;
    if (engine->journal && run->admission.is_guarded && run->admission.request.kind == KIND_UNIT)
        engine->ports->journal.show_contract(engine->journal, run->admission.unit,
                                             2 * engine->receipts->lifetime_ms);
}

static struct next judge(struct run *run)
{
    struct admission *self = &run->admission;
    const struct request *request = &self->request;
    if (admit_is_outdated(run))
        return go_to(admit_again);
    run_note_cancel(run);
    if (pause_applies_to(run))
        return go_to(pause_wait);
    self->is_past_pause = true;
    if (self->is_parent)
        return go_to(element_admit_parent);
    if (hold_keeps_back(run))
        return hold_topic(run, NULL);
    if (!admit_knows_registry(run))
        return run_wait(run, WAIT_REGISTRY, judge);

    struct error err;
    int status = check_policy(run, &err);
    decide_on_receipt(run);
    self->has_secrets = access_has_secrets(request, self->unit);
    if (status < 0 || scheduler_set_limits(run, &err) < 0)
        return guard_refuse_with(run, &err);
    throttling_admit(run);
    if (guard_is_backed_up(run) && !delay_is_ahead(run))
        return go_to(guard_queue);

    show_contract(run);
    run_step *next = run->ticket->fanout ? prepare_next : delay_begin; /* A parent has waited. */
    if (self->unit && self->unit->contracts.schemas[SIDE_INPUT] && !*request->input_blob.text)
        return run_compute(run, check_input, true, next);
    return go_to(next);
}

static struct next on_decoded(struct run *run)
{
    if (admit_is_outdated(run) || (run->admission.is_undecodable && run_schemas_doubt(run)))
        return go_to(admit_again);
    element_share_list(run);
    if (!run->id)
        run->id = TAKE(run->admission.decoded_id);
    run_step *shortcut = run->ticket->fanout ? NULL : delay_screen(run);
    if ((shortcut || run->admission.is_parent) && key_chain_is_ahead(run))
        return go_to(key_chain_put_back);
    if (shortcut)
        return go_to(shortcut);
    /* No receipt is asked: the record names no operation, or one of another tenant. */
    if (run->refusal.code != ERR_NONE)
        return go_to(conclude_begin);
    if (run->admission.is_skipped) {
        measure_skip(run);
        if (run->engine->sink->note_skip)
            run->engine->sink->note_skip(run->engine->sink, run->ticket, run_schemas_binding(run));
        return go_to(run_finish);
    }
    measure_match(run);
    return go_to(run_is_unwanted(run) ? run_give_up : judge);
}

static void take_current_policy(struct run *run)
{
    const struct engine *engine = run->engine;
    provenance_done(&run->provenance);
    run->provenance =
        provenance_find(engine->policies, engine->deferred_topic.text, run->ticket->record);
    run->provenance.generation = generation_hold(engine->generation);
    run->policy = run->provenance.answered_under;
}

struct next admit_begin(struct run *run)
{
    if (run_is_unwanted(run))
        return go_to(run_give_up);
    if (!run->provenance.generation)
        run->provenance.generation = generation_hold(run->engine->generation);
    if (admit_is_outdated(run))
        take_current_policy(run);
    if (!run->cancellation && !scheduler_ask_to_begin(run))
        return scheduler_await_turn(run, admit_begin);
    if (suspect_accuse(run))
        return run_wait(run, WAIT_REPLY, admit_begin);
    element_borrow_list(run);
    if (!run->admission.list && !run_schemas_take(run))
        return go_to(run_schemas_wait);
    return run_compute(run, decode, run_is_large(run), on_decoded);
}

struct next admit_again(struct run *run)
{
    run_forget_attempt(run);
    scheduler_remove(run);
    return go_to(admit_begin);
}

bool admit_is_outdated(const struct run *run)
{
    return run->provenance.generation != run->engine->generation ||
           (run->admission.is_past_pause && pause_applies_to(run));
}

void admit_done(struct run *run)
{
    struct admission *self = &run->admission;
    request_done(&self->request);
    decoded_list_release(self->list);
    unit_free(self->inline_unit);
    free(self->decoded_id);
    free(self->idempotency_key);
    *self = (struct admission){ 0 };
}

void admit_drop_input(struct run *run)
{
    request_shed(&run->admission.request);
    if (run->admission.is_parent && !run->conclusion.has_begun) /* It is being put off. */
        decoded_list_release(TAKE(run->admission.list));
}

int admit_restore_input(struct run *run, struct error *err)
{
    return run->admission.request.input ? 0 : read_request(run, err);
}

int admit_blob_input(struct run *run, struct error *err)
{
    struct admission *self = &run->admission;
    self->input_digest = digest_of_json(self->request.input);
    throttling_read_keys(run);
    return self->unit
               ? contracts_check(&self->unit->contracts, SIDE_INPUT, self->request.input, err)
               : 0;
}

bool admit_knows_registry(struct run *run)
{
    const struct engine *engine = run->engine;
    return run->admission.request.kind != KIND_UNIT || !engine->registry ||
           engine->ports->units.is_current(engine->registry, run->ticket->arrived_us, &run->task);
}

bool admit_is_revoked(const struct run *run, struct error *ret_cause)
{
    const struct unit *unit = run->admission.unit;
    return run->admission.request.kind == KIND_UNIT &&
           catalog_find(&run->provenance.generation->catalog, unit->manifest->unit_id,
                        unit->manifest->version, &unit, ret_cause) < 0;
}
