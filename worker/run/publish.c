/* The last stages: the audit record, then the dead letter, then the result. Only when all are
 * acknowledged is the record finished. */
#include <inttypes.h>
#include <stdlib.h>

#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/record/dead.h"
#include "worker/plan/capture.h"
#include "worker/run/run.h"

#define RESEND_DELAY_MS 1000

/* What a result is cut to, in turn, for a topic that takes less than Kafka's default. */
static const size_t smaller_limits[] = { 256 * KIB, 64 * KIB, 12 * KIB, 2 * KIB };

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
    if (run->refusal.code == ERR_IDEMPOTENCY_CONFLICT || run->request.is_dry || !run_broadcast(run))
        return;
    json_parse_record(buffer_slice(&run->result_bytes), &result, &(struct error){ 0 });
    broadcast_end(TAKE(run->broadcast), result);
}

enum stage stage_record(struct run *run)
{
    ticket_begin_publishing(run->ticket);
    if (is_gone(run) && !run->was_executed)
        return STAGE_LEFT;

    struct engine *engine = run->engine;
    if (run->unpublished_bytes == 0) {
        bool has_content = json_get(run->finished_event, "content") != NULL;
        run->unpublished_bytes = run->result_bytes.size + (has_content ? CAPTURE_ALL_BYTES_MAX : 0);
        engine->unpublished_bytes += run->unpublished_bytes;
        engine->unpublished_runs++;
        run->recorded_ms = clock_monotonic_ms();
        end_broadcast(run);
        run_drop_cargo(run);
        requisition_done(&run->requisition);
        plan_done(&run->plan);
        outcome_done(&run->execution.outcome);
    }
    sink_audit(engine->sink, run->finished_event, &run->task);

    /* Audit events are acknowledged in order, so the key's next result cannot overtake this one. */
    ticket_release_key(run->ticket);
    engine_wake(engine);
    return run_later(run, run->is_dead_letter ? STAGE_BURY : STAGE_PUBLISH);
}

static enum stage send_letter(struct run *run, const struct kafka_record *record, enum stage then)
{
    run->letter = (struct letter){ .record = *record, .done = &run->task };
    run->letter.record.partition = KAFKA_ANY_PARTITION;
    run->letter.answers = then == STAGE_PUBLISHED ? run->ticket : NULL;
    run->letter.keeps_order = !run->letter.answers || run->policy->keeps_source_key;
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

enum stage stage_bury(struct run *run)
{
    if (is_gone(run))
        return STAGE_LEFT;
    const struct dead_letter dead = {
        .original = run->ticket->record,
        .run_id = run->id,
        .cause = &run->refusal,
        .omits_content = run->refusals_for_size > 0,
    };
    AUTO_FREE struct kafka_record *record = dead_letter_record(&dead, run->engine->dead_topic.text);
    return send_letter(run, record, STAGE_BURIED);
}

enum stage stage_buried(struct run *run)
{
    enum delivery_outcome outcome = run->letter.delivery.outcome;
    if (outcome == DELIVERY_TOO_LARGE && run->refusals_for_size++ == 0)
        return STAGE_BURY;
    if (outcome != DELIVERY_ACKNOWLEDGED)
        return resend_later(run, run->engine->dead_topic.text, STAGE_BURY);
    run->refusals_for_size = 0;
    run->is_dead_letter = false;
    return STAGE_PUBLISH;
}

/* The partition's next owner publishes instead, so that a key's results stay in order. */
enum stage stage_publish(struct run *run)
{
    if (is_gone(run))
        return STAGE_LEFT;
    const struct context *context = &run->request.context;
    run->trace_headers[0] =
        (struct kafka_header){ HEADER_TRACEPARENT, slice_of(context->traceparent) };
    run->trace_headers[1] =
        (struct kafka_header){ HEADER_TRACESTATE, slice_of(context->tracestate) };
    const struct kafka_record record = {
        .headers = run->trace_headers,
        .header_count = (size_t)(*context->traceparent != 0) + (context->tracestate != NULL),
        .topic = run->policy->results_topic,
        .key = run->policy->keeps_source_key ? run->ticket->record->key : slice_of(run->id),
        .value = buffer_slice(&run->result_bytes),
    };
    return send_letter(run, &record, STAGE_PUBLISHED);
}

enum stage stage_published(struct run *run)
{
    enum delivery_outcome outcome = run->letter.delivery.outcome;
    if (outcome == DELIVERY_ACKNOWLEDGED) {
        const char *reason = json_get_string(run->finished_event, "reason");
        log_line(log_is_json() ? LOG_LEVEL_INFO : LOG_LEVEL_DEBUG, "run %s: %s%s%s", run->id,
                 json_get_string(run->finished_event, "status"), reason ? ", " : "",
                 reason ? reason : "");
        meter_add(&run->engine->meter, run->finished_event);
        return STAGE_FINISHED;
    }
    while (outcome == DELIVERY_TOO_LARGE && run->refusals_for_size < ARRAY_LENGTH(smaller_limits)) {
        size_t limit = smaller_limits[run->refusals_for_size++];
        if (limit < run->result_bytes.size) {
            run_describe_within(run, limit);
            return STAGE_RECORD; /* It is another result now, and needs its own audit record. */
        }
    }
    return resend_later(run, run->policy->results_topic, STAGE_PUBLISH);
}
