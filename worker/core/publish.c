/* The last stages: the audit record, then the dead letter, then the result. Only when each is
 * acknowledged, or refused for good and audited as such, is the record finished.
 *
 * The next record of a key starts before all that, or a key would get one run for each batch of the
 * trail. Runs whose records must stay in order therefore take turns to send them; see key_order.h.
 */
#include <stdlib.h>

#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/record/dead.h"
#include "shared/record/run_id.h"
#include "worker/core/run.h"
#include "worker/plan/capture.h"

#define RESEND_DELAY_MS 1000
/* Runs of one key that wait to publish. Each takes a round trip, and a handover waits for all. */
#define KEY_BACKLOG_MAX 256

/* Whoever has reported a run as ambiguous has moved on, so only its late owner can correct that. */
static bool is_gone(const struct run *run)
{
    return !run->is_overdue &&
           (!run->ticket->is_publishing || run->ticket->partition->state == PARTITION_GONE);
}

/* A request that merely borrows the id of a live run must not end its broadcast. */
static void end_broadcast(struct run *run)
{
    AUTO_JSON struct json *result = NULL;
    if (run->refusal.code == ERR_IDEMPOTENCY_CONFLICT || run->refusal.code == ERR_TENANT_MISMATCH ||
        run->request.is_dry || !run_broadcast(run))
        return;
    json_parse_record(buffer_slice(&run->result_bytes), &result, &(struct error){ 0 });
    broadcast_end(TAKE(run->broadcast), result);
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

/* If not, the run's task is posted once it has. */
static bool has_turn(struct run *run)
{
    run->publication.awaits_turn = !turn_has_come(&run->publication.turn);
    return !run->publication.awaits_turn;
}

static void pass_turn(struct run *run)
{
    struct queue_ends rest = key_order_leave(&run->engine->sink->order, &run->publication.turn);
    if (!rest.first)
        return;
    struct run *next = run_of(rest.first);
    if (next->publication.awaits_turn) {
        next->publication.awaits_turn = false;
        loop_post(run->engine->loop, &next->task);
    }
    release_key(run_of(rest.last));
}

/* The partition's next owner publishes instead, so that a key's results stay in order. */
static enum stage leave(struct run *run)
{
    pass_turn(run);
    return STAGE_LEFT;
}

static enum stage finish(struct run *run)
{
    const char *reason = json_get_string(run->finished_event, "reason");
    log_line(log_is_json() ? LOG_LEVEL_INFO : LOG_LEVEL_DEBUG, "run %s: %s%s%s", run->id,
             json_get_string(run->finished_event, "status"), reason ? ", " : "",
             reason ? reason : "");
    meter_add(&run->engine->meter, run->finished_event);
    pass_turn(run);
    return STAGE_FINISHED;
}

enum stage stage_record(struct run *run)
{
    ticket_begin_publishing(run->ticket);
    if (is_gone(run) && !run->was_executed)
        return STAGE_LEFT;

    struct engine *engine = run->engine;
    bool has_content = json_get(run->finished_event, "content") != NULL;
    run->unpublished_bytes = run->result_bytes.size + (has_content ? CAPTURE_ALL_BYTES_MAX : 0);
    engine->unpublished_bytes += run->unpublished_bytes;
    engine->unpublished_runs++;
    run->recorded_ms = clock_monotonic_ms();
    end_broadcast(run);
    run_drop_run_files(run);
    tree_request_done(&run->tree_request);
    plan_done(&run->plan);
    outcome_done(&run->execution.outcome);
    sink_audit(engine->sink, run->finished_event, &run->task);

    if (run->policy->keeps_source_key || run->is_dead_letter)
        key_order_join(&engine->sink->order, run->ticket->record, &run->publication.turn);
    release_key(run);
    return run_later(run, run->is_dead_letter ? STAGE_BURY : STAGE_PUBLISH);
}

static enum stage send_letter(struct run *run, const struct kafka_record *record, enum stage then)
{
    run->letter = (struct letter){
        .record = *record,
        .spare_key = slice_of(run->id),
        .answers = then == STAGE_PUBLISHED ? run->ticket : NULL,
        .keeps_order = turn_queue_length(&run->publication.turn) > 0,
        .goes_alone = run->publication.goes_alone,
        .done = &run->task,
    };
    run->letter.record.partition = KAFKA_ANY_PARTITION;
    run->engine->sink->send(run->engine->sink, &run->letter);
    return run_later(run, then);
}

static enum stage resend_later(struct run *run, const char *topic, enum stage stage)
{
    log_warning("Kafka did not acknowledge a record of run %s on %s: %s; trying again", run->id,
                topic, run->letter.delivery.cause);
    loop_post_after(run->engine->loop, &run->task, RESEND_DELAY_MS);
    return run_later(run, stage);
}

static enum stage resend_alone(struct run *run, enum stage stage)
{
    run->publication.goes_alone = true;
    return stage;
}

/* Goes on at `stage` once the refusal of the last letter is in the trail. */
static enum stage audit_refusal(struct run *run, const char *record, const char *topic,
                                enum stage stage)
{
    AUTO_JSON struct json *event = run_event(run, "delivery_refused");
    json_put_string(event, "record", record);
    json_put_string(event, "topic", topic);
    json_put_string(event, "cause", run->letter.delivery.cause);
    sink_audit_urgently(run->engine->sink, event, &run->task);
    return run_later(run, stage);
}

enum stage stage_bury(struct run *run)
{
    if (is_gone(run))
        return leave(run);
    if (!has_turn(run))
        return run_later(run, STAGE_BURY);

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
            dead.result = buffer_slice(&run->result_bytes);
    }
    AUTO_FREE struct kafka_record *record = dead_letter_record(&dead, run->engine->dead_topic.text);
    return send_letter(run, record, STAGE_BURIED);
}

static void end_burial(struct run *run)
{
    run->publication.is_buried = true;
    run->publication.goes_alone = false;
    if (!run->policy->keeps_source_key) {
        pass_turn(run);
        release_key(run);
    }
}

static enum stage give_up_dead_letter(struct run *run)
{
    const char *topic = run->engine->dead_topic.text;
    log_error("%s has refused the dead letter of run %s for good: %s. Its request is only at its "
              "source, which the audit trail names; mend the topic's settings",
              topic, run->id, run->letter.delivery.cause);
    run->engine->meter.refused_dead_letters++;
    end_burial(run);
    return audit_refusal(run, "dead_letter", topic, STAGE_PUBLISH);
}

enum stage stage_buried(struct run *run)
{
    switch (publication_react(run->letter.delivery.outcome, run->letter.is_at_fault)) {
    case REACT_GO_ON:
        end_burial(run);
        return STAGE_PUBLISH;
    case REACT_WAIT:
        return resend_later(run, run->engine->dead_topic.text, STAGE_BURY);
    case REACT_SEND_ALONE:
        return resend_alone(run, STAGE_BURY);
    case REACT_SHRINK:
        return publication_shrink_dead_letter(&run->publication) ? STAGE_BURY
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
    const struct context *context = &run->request.context;
    const struct policy *next = policies_find(run->engine->policies, run->policy->results_topic);
    if (next && !json_get(next->document, "idempotency_key_from"))
        run->next_run_id = run_id_after(run->finished_event, run->operation_key.text);
    const struct kafka_header all[ARRAY_LENGTH(run->result_headers)] = {
        { HEADER_TRACEPARENT, slice_of(context->traceparent) },
        { HEADER_TRACESTATE, slice_of(context->tracestate) },
        { HEADER_RUN_ID, slice_of(run->next_run_id.text) },
        { HEADER_DRY_RUN, slice_of(next && run->request.is_dry ? "1" : "") },
    };
    size_t count = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(all); i++)
        if (all[i].value.size > 0)
            run->result_headers[count++] = all[i];
    return count;
}

enum stage stage_publish(struct run *run)
{
    if (run->publication.result_refusal)
        return finish(run);
    if (is_gone(run))
        return leave(run);
    if (!has_turn(run))
        return run_later(run, STAGE_PUBLISH);

    const struct kafka_record record = {
        .headers = run->result_headers,
        .header_count = fill_result_headers(run),
        .topic = run->policy->results_topic,
        .key = run->policy->keeps_source_key ? run->provenance.record->key : slice_of(run->id),
        .value = buffer_slice(&run->result_bytes),
    };
    return send_letter(run, &record, STAGE_PUBLISHED);
}

/* A request that has had a dead letter gets no second one, or a redrive would send it twice. */
static enum stage give_up_result(struct run *run)
{
    struct publication *publication = &run->publication;
    const char *topic = run->policy->results_topic;
    log_error("%s has refused the result of run %s for good: %s. Mend the topic's settings, then "
              "use `runfleet dead redrive`",
              topic, run->id, run->letter.delivery.cause);
    run->engine->meter.refused_results++;
    publication->result_refusal = run->letter.delivery.cause;
    publication->goes_alone = false;
    return audit_refusal(run, "result", topic, publication->is_buried ? STAGE_PUBLISH : STAGE_BURY);
}

static enum stage cut_result(struct run *run)
{
    size_t limit = publication_next_cut(&run->publication, run->result_bytes.size);
    if (limit == 0)
        return give_up_result(run);
    /* It is another result then, and needs its own audit record. */
    run_describe_within(run, limit);
    sink_audit_urgently(run->engine->sink, run->finished_event, &run->task);
    return run_later(run, STAGE_PUBLISH);
}

enum stage stage_published(struct run *run)
{
    switch (publication_react(run->letter.delivery.outcome, run->letter.is_at_fault)) {
    case REACT_GO_ON:
        return finish(run);
    case REACT_WAIT:
        return resend_later(run, run->policy->results_topic, STAGE_PUBLISH);
    case REACT_SEND_ALONE:
        return resend_alone(run, STAGE_PUBLISH);
    case REACT_SHRINK:
        return is_gone(run) ? leave(run) : cut_result(run);
    case REACT_GIVE_UP:
        return give_up_result(run);
    }
    abort();
}
