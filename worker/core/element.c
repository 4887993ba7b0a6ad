#include "worker/core/element.h"

#include <stdlib.h>

#include "shared/base/text.h"
#include "shared/record/submitted.h"
#include "shared/record/tick.h"
#include "worker/core/fanout.h"
#include "worker/core/run.h"

void element_identify(struct run *run)
{
    const struct ticket *ticket = run->ticket;
    const struct fanout *fanout = ticket->fanout;
    if (fanout) {
        run->id = string_copy(ticket->run_id);
        run->delay.due_ms = fanout->due_ms;
    }
    if (!fanout && !run->provenance.opened)
        return;
    const struct parent parent =
        fanout ? parent_of(fanout->run_id, (int64_t)ticket->index, (int64_t)fanout->count)
               : parent_from_trailer(ticket->record);
    if (!parent_is_set(&parent))
        return;
    run->parent = NEW(struct parent);
    *run->parent = parent;
}

void element_borrow_list(struct run *run)
{
    const struct fanout *fanout = run->ticket->fanout;
    if (fanout && fanout->decoded && fanout->decoded->generation == run->provenance.generation &&
        !run->admission.list)
        run->admission.list = decoded_list_hold(fanout->decoded);
}

/* Siblings that began together have each decoded the record, and keep the first of their trees. */
void element_share_list(struct run *run)
{
    struct decoded_list *list = run->admission.list;
    struct fanout *fanout = run->ticket->fanout;
    if (!list || list->generation)
        return;
    list->generation = generation_hold(run->provenance.generation);
    if (!fanout)
        return;
    if (!fanout->decoded || fanout->decoded->generation != list->generation) {
        decoded_list_release(fanout->decoded);
        fanout->decoded = decoded_list_hold(list);
    }
    run->admission.list = decoded_list_hold(fanout->decoded);
    decoded_list_release(list);
}

/* Reading. */

static void keep_list(struct run *run, struct bound_record *record)
{
    run->admission.list = NEW(struct decoded_list);
    *run->admission.list = (struct decoded_list){ *record, .holders = 1 };
    *record = (struct bound_record){ 0 };
}

static int refuse_changed_list(const struct run *run, struct error *err)
{
    return error_set(err, ERR_INVALID_REQUEST,
                     "this is element %zu of a list of %zu, but the policy of %.249s has changed, "
                     "and its for_each no longer finds that list; restore it, then `runfleet dead "
                     "redrive` the element",
                     run->parent->index, run->parent->count, run->provenance.record->topic);
}

static bool has_same_list(const struct run *run, const struct bound_record *record)
{
    const struct fanout *fanout = run->ticket->fanout;
    return record->elements && record->count == run->parent->count &&
           (!fanout || text_equal(record->route->for_each, fanout->pointer));
}

static int read_element(struct run *run, struct error *err)
{
    struct admission *admission = &run->admission;
    const struct binding *binding = run_schemas_binding(run);
    DONE(bound_record_done) struct bound_record own = { 0 };
    if (!admission->list && binding &&
        bound_record_open(binding, run->provenance.record, &own, err) < 0)
        return -1;
    if (!admission->list && run->ticket->fanout)
        keep_list(run, &own);
    const struct bound_record *record = admission->list ? &admission->list->record : &own;
    if (!has_same_list(run, record))
        return refuse_changed_list(run, err);
    return bound_record_request(record, run->parent->index, &admission->request, err) < 0 ? -1 : 1;
}

int element_read_request(struct run *run, struct error *err)
{
    const struct kafka_record *source = run->provenance.record;
    const struct binding *binding = run_schemas_binding(run);
    struct request *request = &run->admission.request;
    if (run->parent)
        return read_element(run, err);
    if (record_is_tick(source) || record_is_submitted(source))
        return bound_record_read(binding, source, request, err);

    DONE(bound_record_done) struct bound_record record;
    if (bound_record_open(binding, source, &record, err) < 0) {
        bound_record_label(&record, request);
        return -1;
    }
    if (record.count == 0)
        return 0;
    if (!record.elements)
        return bound_record_request(&record, 0, request, err) < 0 ? -1 : 1;
    bound_record_label(&record, request);
    request->deadline_ms = INT64_MAX;
    request->delay_ms = record.route->delay_ms;
    run->admission.is_parent = true;
    keep_list(run, &record);
    return 1;
}

/* The parent. */

struct next element_admit_parent(struct run *run)
{
    bool kills_workers = suspect_check_deaths(run, DEATHS_TO_REFUSE, &run->refusal) < 0;
    return go_to(kills_workers ? conclude_begin : delay_begin);
}

struct next element_fan_out(struct run *run)
{
    struct engine *engine = run->engine;
    const struct bound_record *record = &run->admission.list->record;
    const struct fanout terms = {
        .run_id = string_copy(run->id),
        .pointer = string_copy(record->route->for_each),
        .count = record->count,
        .record_digest = run->admission.record_digest,
        .due_ms = run->admission.request.is_dry ? 0 : run->delay.due_ms,
        .delay_ms = run->admission.request.delay_ms,
        .is_watched = run->ticket->past.is_watched,
        .decoded = TAKE(run->admission.list),
    };
    suspect_acquit(run, true);
    scheduler_remove(run);
    fanout_begin(TAKE(run->ticket), terms);
    if (run->cancellation)
        engine_heed_cancels(engine);
    engine->ports->log.set_run(NULL);
    run_free(run);
    engine_wake(engine);
    return go_to(NULL);
}

struct next element_end_parent(struct run *run)
{
    struct fanout *fanout = fanout_of(run->ticket->partition, ticket_entry(run->ticket));
    run->provenance.generation = generation_hold(run->engine->generation);
    run->id = TAKE(fanout->run_id);
    run->delay.due_ms = fanout->due_ms;
    run->admission.request.delay_ms = fanout->delay_ms;
    fanout_end(fanout);
    if (ticket_is_copy(run->ticket) && run->ticket->partition->handover.kept.fields.count > 0)
        run->engine->ports->journal.forget_elements(run->engine->journal, run->ticket);
    ticket_begin_publishing(run->ticket);
    return go_to(delay_finish);
}

void elements_review(struct engine *engine)
{
    if (engine->window.stirred_fanouts.count == 0)
        return;
    for (struct ticket *parent; (parent = fanouts_review(&engine->window));)
        run_begin(engine, parent);
    engine_post(engine, engine->sink->on_fanout);
    engine_wake(engine);
}
