#include "worker/core/publish.h"

#include <stdlib.h>

#include "shared/record/dead.h"
#include "shared/record/run_id.h"
#include "worker/core/describe.h"
#include "worker/core/measure.h"
#include "worker/core/run.h"
#include "worker/plan/capture.h"

#define RESEND_DELAY_MS 1000
/* Runs of one key that wait to publish. Each takes a round trip, and a handover waits for all. */
#define KEY_BACKLOG_MAX 256

enum reaction publication_react(enum delivery_outcome outcome, bool is_at_fault)
{
    switch (outcome) {
    case DELIVERY_ACKNOWLEDGED:
        return REACT_GO_ON;
    case DELIVERY_FAILED:
        return REACT_WAIT;
    case DELIVERY_TOO_LARGE:
        return is_at_fault ? REACT_SHRINK : REACT_SEND_ALONE;
    case DELIVERY_INVALID:
    case DELIVERY_REFUSED:
        return is_at_fault ? REACT_GIVE_UP : REACT_SEND_ALONE;
    }
    abort();
}

size_t publication_next_cut(struct publication *publication, size_t size)
{
    static const size_t cuts[] = { 256 * KIB, 64 * KIB, 12 * KIB, 2 * KIB };
    while (publication->cuts_tried < ARRAY_LENGTH(cuts)) {
        size_t cut = cuts[publication->cuts_tried++];
        if (cut < size)
            return cut;
    }
    return 0;
}

bool publication_shrink_dead_letter(struct publication *publication)
{
    if (publication->dead_content == DEAD_WITH_CAUSE)
        return false;
    bool holds_result =
        publication->dead_content == DEAD_WITH_RESULT && publication->result_refusal;
    publication->dead_content = holds_result ? DEAD_WITH_REQUEST : DEAD_WITH_CAUSE;
    return true;
}

static run_step send_dead_letter, on_dead_letter_report, send_result, on_result_report;

/* A run whose partition has moved publishes no more, unless the next owner has reported it as
 * ambiguous: only this worker can correct that. */
static bool is_left_to_next_owner(const struct run *run)
{
    return !run->guard.is_overdue &&
           (!run->ticket->is_publishing || run->ticket->partition->state == PARTITION_GONE);
}

/* A request that merely borrows the id of a live run must not end its broadcast. */
static void end_broadcast(struct run *run)
{
    AUTO_JSON struct json *result = NULL;
    if (run->refusal.code == ERR_IDEMPOTENCY_CONFLICT || run->refusal.code == ERR_TENANT_MISMATCH ||
        run->admission.request.is_dry || !run_broadcast(run))
        return;
    json_parse_record(buffer_slice(&run->conclusion.result), &result, &(struct error){ 0 });
    run->engine->ports->live.end(TAKE(run->broadcast), result);
}

static struct run *run_of(struct turn *turn)
{
    return CONTAINER_OF(turn, struct run, publication.turn);
}

static void release_key(struct run *run)
{
    if (turn_queue_length(&run->publication.turn) < KEY_BACKLOG_MAX)
        ticket_release_key(run->ticket);
    engine_wake(run->engine);
}

static void pass_turn(struct run *run)
{
    struct queue_ends rest = key_order_leave(&run->engine->key_order, &run->publication.turn);
    if (!rest.first)
        return;
    struct run *next = run_of(rest.first);
    if (next->wait == WAIT_KEY)
        engine_post(run->engine, &next->task);
    release_key(run_of(rest.last));
}

/* The partition's next owner publishes instead, so that a key's results stay in order. */
static struct next stop_publishing(struct run *run)
{
    pass_turn(run);
    return go_to(run_leave);
}

static struct next finish(struct run *run)
{
    const char *reason = json_get_string(run->conclusion.event, "reason");
    run->engine->ports->log.line(
        run->engine->ports->log.is_json() ? LOG_LEVEL_INFO : LOG_LEVEL_DEBUG, "run %s: %s%s%s",
        run->id, json_get_string(run->conclusion.event, "status"), reason ? ", " : "",
        reason ? reason : "");
    measure_result(run);
    pass_turn(run);
    return go_to(run->ticket->fanout ? run_finish : delay_finish);
}

struct next publish_begin(struct run *run)
{
    struct publication *self = &run->publication;
    if (key_chain_holds_back(run))
        return key_chain_await_turn(run, publish_begin);
    ticket_begin_publishing(run->ticket);
    if (is_left_to_next_owner(run) && !run->attempt.was_executed)
        return go_to(run_leave);

    struct engine *engine = run->engine;
    bool has_content = json_get(run->conclusion.event, "content") != NULL;
    self->size = run->conclusion.result.size + (has_content ? CAPTURE_ALL_BYTES_MAX : 0);
    self->began_ms = engine_now_ms(engine);
    engine->unpublished_bytes += self->size;
    engine->unpublished_runs++;
    end_broadcast(run);
    execute_release(run);
    prepare_release(run);
    /* Results are batched under a backlog, which a topic without one should not pay for. */
    bool is_urgent = engine->window.turns.count > 0 && !scheduler_has_backlog_behind(run);
    engine->sink->audit(engine->sink, run->conclusion.event, &run->task, is_urgent);
    conclude_shed_event(run);

    /* `once` prints elements by their indexes, whichever has ended first. */
    bool takes_turns = engine->window.parks || !run->ticket->fanout;
    if (takes_turns && (run->policy->keeps_source_key || run->conclusion.is_dead_letter))
        key_order_join(&engine->key_order, run->ticket->record, &run->publication.turn);
    key_chain_pass_turn(run);
    release_key(run);
    return run_wait(run, WAIT_KAFKA,
                    run->conclusion.is_dead_letter ? send_dead_letter : send_result);
}

static struct next send_record(struct run *run, const struct kafka_record *record, run_step *then)
{
    run->publication.outgoing = (struct outgoing){
        .record = *record,
        .spare_key = slice_of(run->id),
        .answers = then == on_result_report ? run->ticket : NULL,
        .keeps_order = turn_queue_length(&run->publication.turn) > 0,
        .goes_alone = run->publication.goes_alone,
        .done = &run->task,
    };
    run->publication.outgoing.record.partition = KAFKA_ANY_PARTITION;
    run->engine->sink->send(run->engine->sink, &run->publication.outgoing);
    return run_wait(run, WAIT_KAFKA, then);
}

static struct next resend_later(struct run *run, const char *topic, run_step *again)
{
    engine_log(run->engine, WARNING,
               "Kafka did not acknowledge a record of run %s on %s: %s; trying again", run->id,
               topic, run->publication.outgoing.delivery.cause);
    engine_post_after(run->engine, &run->task, RESEND_DELAY_MS);
    return run_wait(run, WAIT_KAFKA, again);
}

static struct next resend_alone(struct run *run, run_step *again)
{
    run->publication.goes_alone = true;
    return go_to(again);
}

/* Goes on at `again` once Kafka's refusal of the last record is in the trail. */
static struct next audit_refusal(struct run *run, const char *record, const char *topic,
                                 run_step *again)
{
    AUTO_JSON struct json *event = describe_event(run, "delivery_refused");
    json_put_string(event, "record", record);
    json_put_string(event, "topic", topic);
    json_put_string(event, "cause", run->publication.outgoing.delivery.cause);
    run->engine->sink->audit(run->engine->sink, event, &run->task, true);
    return run_wait(run, WAIT_KAFKA, again);
}

static struct next send_dead_letter(struct run *run)
{
    if (is_left_to_next_owner(run))
        return stop_publishing(run);
    if (!turn_has_come(&run->publication.turn))
        return run_wait(run, WAIT_KEY, send_dead_letter);

    const struct publication *publication = &run->publication;
    struct dead_letter dead = {
        .original = run->provenance.record,
        .run_id = run->id,
        .cause = &run->refusal,
        .omits_content = publication->dead_content == DEAD_WITH_CAUSE,
    };
    struct error refusal;
    if (publication->result_refusal) {
        error_record(&refusal, ERR_RESULT_REFUSED, 0, "%s has refused the run's result: %s",
                     run->policy->results_topic, publication->result_refusal);
        dead.cause = &refusal;
        if (publication->dead_content == DEAD_WITH_RESULT)
            dead.result = buffer_slice(&run->conclusion.result);
    }
    AUTO_FREE struct kafka_record *whole = dead_letter_record(&dead, run->engine->dead_topic.text);
    AUTO_FREE struct kafka_record *record = parent_mark(whole, run->parent);
    return send_record(run, record, on_dead_letter_report);
}

static void end_dead_letter(struct run *run)
{
    run->publication.has_dead_letter = true;
    run->publication.goes_alone = false;
    if (!run->policy->keeps_source_key) {
        pass_turn(run);
        release_key(run);
    }
}

static struct next give_up_dead_letter(struct run *run)
{
    const char *topic = run->engine->dead_topic.text;
    engine_log(run->engine, ERROR,
               "%s has refused the dead letter of run %s for good: %s. Its request is only at its "
               "source, which the audit trail names; mend the topic's settings",
               topic, run->id, run->publication.outgoing.delivery.cause);
    run->engine->meter.refused_dead_letters++;
    end_dead_letter(run);
    return audit_refusal(run, "dead_letter", topic, send_result);
}

static struct next on_dead_letter_report(struct run *run)
{
    switch (publication_react(run->publication.outgoing.delivery.outcome,
                              run->publication.outgoing.is_at_fault)) {
    case REACT_GO_ON:
        end_dead_letter(run);
        return go_to(send_result);
    case REACT_WAIT:
        return resend_later(run, run->engine->dead_topic.text, send_dead_letter);
    case REACT_SEND_ALONE:
        return resend_alone(run, send_dead_letter);
    case REACT_SHRINK:
        return publication_shrink_dead_letter(&run->publication) ? go_to(send_dead_letter)
                                                                 : give_up_dead_letter(run);
    case REACT_GIVE_UP:
        return give_up_dead_letter(run);
    }
    abort();
}

/* Results come at least once. Where each runs another unit, a repeat gets the same run id there,
 * and so the same idempotency key. */
static size_t fill_result_headers(struct run *run)
{
    const struct context *context = &run->admission.request.context;
    const struct policy *next = policies_find(run->engine->policies, run->policy->results_topic);
    if (next && !(next->binding && binding_has_own_keys(next->binding)))
        run->publication.next_run_id =
            run_id_after(run->conclusion.event, run->admission.operation_key.text);
    const struct kafka_header all[ARRAY_LENGTH(run->publication.headers)] = {
        { HEADER_TRACEPARENT, slice_of(context->traceparent) },
        { HEADER_TRACESTATE, slice_of(context->tracestate) },
        { HEADER_RUN_ID, slice_of(run->publication.next_run_id.text) },
        { HEADER_DRY_RUN, slice_of(next && run->admission.request.is_dry ? "1" : "") },
    };
    size_t count = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(all); i++)
        if (all[i].value.size > 0)
            run->publication.headers[count++] = all[i];
    return count;
}

static struct next send_result(struct run *run)
{
    if (run->publication.result_refusal)
        return finish(run);
    if (is_left_to_next_owner(run))
        return stop_publishing(run);
    if (!turn_has_come(&run->publication.turn))
        return run_wait(run, WAIT_KEY, send_result);

    const struct kafka_record record = {
        .headers = run->publication.headers,
        .header_count = fill_result_headers(run),
        .topic = run->policy->results_topic,
        .key = run->policy->keeps_source_key ? run->provenance.record->key : slice_of(run->id),
        .value = buffer_slice(&run->conclusion.result),
    };
    return send_record(run, &record, on_result_report);
}

/* A request that has had a dead letter gets no second one, or a redrive would send it twice. */
static struct next give_up_result(struct run *run)
{
    struct publication *publication = &run->publication;
    const char *topic = run->policy->results_topic;
    engine_log(run->engine, ERROR,
               "%s has refused the result of run %s for good: %s. Mend the topic's settings, then "
               "use `runfleet dead redrive`",
               topic, run->id, run->publication.outgoing.delivery.cause);
    run->engine->meter.refused_results++;
    publication->result_refusal = run->publication.outgoing.delivery.cause;
    publication->goes_alone = false;
    return audit_refusal(run, "result", topic,
                         publication->has_dead_letter ? send_result : send_dead_letter);
}

static struct next cut_result(struct run *run)
{
    size_t limit = publication_next_cut(&run->publication, run->conclusion.result.size);
    if (limit == 0)
        return give_up_result(run);
    /* It is another result then, and needs its own audit record. */
    conclude_within(run, limit);
    run->engine->sink->audit(run->engine->sink, run->conclusion.event, &run->task, true);
    return run_wait(run, WAIT_KAFKA, send_result);
}

static struct next on_result_report(struct run *run)
{
    switch (publication_react(run->publication.outgoing.delivery.outcome,
                              run->publication.outgoing.is_at_fault)) {
    case REACT_GO_ON:
        return finish(run);
    case REACT_WAIT:
        return resend_later(run, run->policy->results_topic, send_result);
    case REACT_SEND_ALONE:
        return resend_alone(run, send_result);
    case REACT_SHRINK:
        return is_left_to_next_owner(run) ? stop_publishing(run) : cut_result(run);
    case REACT_GIVE_UP:
        return give_up_result(run);
    }
    abort();
}

void publish_done(struct run *run)
{
    run->engine->unpublished_runs -= run->publication.size > 0;
    run->engine->unpublished_bytes -= run->publication.size;
    run->publication = (struct publication){ 0 };
}
