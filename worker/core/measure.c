#include "worker/core/measure.h"

#include "shared/base/text.h"
#include "worker/core/run.h"

#define SKIPS_TO_WARN 100

/* A record cannot have been sent after it has arrived here, whatever its sender's clock says. */
static int64_t queued_since_ms(const struct run *run)
{
    int64_t in_hand_ms = engine_now_ms(run->engine) - run->ticket->arrived_us / 1000;
    int64_t arrived_ms = engine_unix_ms(run->engine) - in_hand_ms;
    int64_t sent_ms = run->ticket->record->timestamp_ms;
    return sent_ms > 0 && sent_ms < arrived_ms ? sent_ms : arrived_ms;
}

int64_t measure_queued_ms(const struct run *run)
{
    int64_t until_ms =
        run->attempt.was_executed ? run->attempt.started_ms : run->conclusion.finished_ms;
    int64_t since_ms = queued_since_ms(run);
    int64_t queued_ms = until_ms - (run->delay.due_ms > since_ms ? run->delay.due_ms : since_ms);
    return queued_ms > 0 ? queued_ms : 0;
}

/* A copy counts under the topic of its origin, if this worker has a policy for that topic. */
static const char *topic_of(const struct run *run)
{
    const struct policy *policy = run->provenance.policy;
    return policy ? policy->topic : run->engine->deferred_topic.text;
}

/* Requests for units that their topic forbids must not use up the meter's names. */
static struct unit_meter *meter_of(const struct run *run)
{
    const struct unit *unit = run->admission.unit;
    bool is_named = unit && run->admission.request.kind == KIND_UNIT &&
                    run->refusal.code != ERR_UNIT_NOT_ALLOWED;
    return meter_of_unit(&run->engine->meter, topic_of(run),
                         is_named ? unit->manifest->unit_id : "");
}

void measure_attempt(const struct run *run)
{
    struct meter *meter = &run->engine->meter;
    struct unit_meter *unit = meter_of(run);
    meter_add_attempt(meter, unit, (double)run->attempt.execution.outcome.wall_us / 1e6);
    if (run->guard.attempt == 1)
        histogram_add(&unit->queue_wait, (double)measure_queued_ms(run) / 1e3);

    const struct tree_request *tree = &run->preparation.tree;
    if (*tree->key.text)
        ++*(tree->caused_build ? &meter->cache_misses : &meter->cache_hits);
}

void measure_result(const struct run *run)
{
    meter_add_result(&run->engine->meter, meter_of(run), run->conclusion.event);
}

/* A reload may bring a new filter, so the count begins anew with each policy. */
static struct filter_meter *filter_of(const struct run *run)
{
    struct filter_meter *filter = &meter_of_topic(&run->engine->meter, topic_of(run))->filter;
    if (!text_equal(filter->policy.text, run->policy->digest.text))
        *filter = (struct filter_meter){ .policy = run->policy->digest };
    return filter;
}

void measure_match(const struct run *run)
{
    if (run->policy->binding && !run->provenance.opened)
        filter_of(run)->has_matched = true;
}

void measure_skip(const struct run *run)
{
    meter_of_topic(&run->engine->meter, topic_of(run))->skipped++;
    struct filter_meter *filter = filter_of(run);
    bool is_tombstone = !run->provenance.record->value.data;
    if (!is_tombstone && !filter->has_matched && ++filter->skipped == SKIPS_TO_WARN &&
        !run->engine->sink->note_skip)
        engine_log(run->engine, WARNING,
                   "this worker has skipped %d records of %s and run none, so the topic's `when` "
                   "or `routes` may have a mistake; `runfleet topics preview %s` says why each is "
                   "skipped",
                   SKIPS_TO_WARN, topic_of(run), topic_of(run));
}
