/* A run's result and audit events. No I/O happens here. */
#include <stdlib.h>

#include "shared/audit/chain.h"
#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/record/result.h"
#include "worker/plan/verdict.h"
#include "worker/run/run.h"

#define KEY_SHOWN_BYTES_MAX KIB
/* A replay has other labels than the first result, and must not lose its output to them. */
#define REPLAY_BYTES_MAX (RECORD_BYTES_MAX + 40000)

static struct json *describe_source(const struct kafka_record *record)
{
    struct json *source = json_new_object();
    json_put_string(source, "topic", record->topic);
    json_put_integer(source, "partition", record->partition);
    json_put_integer(source, "offset", record->offset);
    json_add(source, "key",
             record->key.data ? json_new_bytes(utf8_prefix(record->key, KEY_SHOWN_BYTES_MAX))
                              : NULL);
    return source;
}

static struct json *describe_labels(const struct run *run)
{
    return run->request.labels ? json_copy(run->request.labels) : json_new_object();
}

static struct json *describe_receipt(const struct run *run, const char *state)
{
    struct json *receipt = json_new_object();
    json_put_string(receipt, "state", state);
    json_put_boolean(receipt, "replayed", run->is_replay);
    json_put_string(receipt, "operation_key", run->operation_key.text);
    return receipt;
}

/* Gives the state in which the run leaves its receipt, or NULL if it leaves none. */
static const char *write_outcome(struct run *run)
{
    const struct outcome *outcome = &run->execution.outcome;
    enum progress progress = verdict_progress(&run->plan, outcome);
    verdict_write(&run->plan, outcome, run->unit, &run->secrets, run->result);
    json_put_string(run->result, "started_at", clock_format(run->started_ms).text);
    if (run->guard == GUARD_NONE || progress == PROGRESS_NEVER_STARTED)
        return NULL;
    if (progress == PROGRESS_ENDED)
        return "completed";

    struct error lost = outcome->end.error;
    error_prefix(&lost, ERR_WORKER_LOST, "the run's effect may or may not have happened");
    result_set_verdict(run->result, &lost);
    return "ambiguous";
}

static void write_environment(struct run *run)
{
    const struct requisition *requisition = &run->requisition;
    bool is_built = *requisition->key.text;
    if (run->refusal.code == ERR_BUILD_FAILED) {
        verdict_write_stream(run->result, "stdout", &requisition->output, &run->secrets);
        verdict_write_stream(run->result, "stderr", &requisition->errors, &run->secrets);
    }
    struct json *sandbox = json_get(run->result, "sandbox");
    if (!json_is_set(sandbox))
        return;
    json_put_string(sandbox, "cache_key", is_built ? requisition->key.text : NULL);
    json_put_string(sandbox, "cache",
                    !is_built                   ? NULL
                    : requisition->caused_build ? "miss"
                                                : "hit");
}

static void describe_anew(struct run *run)
{
    run->result = result_new();
    const char *receipt_state = run->refusal.code == ERR_WORKER_LOST ? "ambiguous" : NULL;
    if (run->was_executed)
        receipt_state = write_outcome(run);
    else
        result_set_verdict(run->result, &run->refusal);

    write_environment(run);
    if (receipt_state)
        json_put(run->result, "receipt", describe_receipt(run, receipt_state));
    json_put_string(run->result, "tenant", run->policy->tenant);
    json_put(run->result, "unit", unit_describe(run->unit));
    json_put_integer(run->result, "attempt", run->was_executed || receipt_state ? run->attempt : 0);
    json_put_string(run->result, "worker", run->engine->worker_name);
    json_put_string(run->result, "received_at", clock_format(run->received_ms).text);
    json_put_string(run->result, "finished_at", clock_format(clock_unix_ms()).text);
}

static void describe_replay(struct run *run)
{
    struct error err;
    if (json_parse_record(buffer_slice(&run->reply.result), &run->result, &err) == 0 &&
        json_get_string(run->result, "stdout") && json_get_string(run->result, "stderr") &&
        json_get_string(run->result, "status")) {
        struct json *receipt = json_put(run->result, "receipt", describe_receipt(run, "completed"));
        json_put(receipt, "first_run_id", json_copy(json_get(run->result, "run_id")));
        return;
    }
    json_free(TAKE(run->result));
    error_record(&run->refusal, ERR_WORKER_LOST, 0,
                 "the run has ended before, but the result in its receipt is damaged");
    describe_anew(run);
}

void run_describe(struct run *run)
{
    if (run->is_replay)
        describe_replay(run);
    else
        describe_anew(run);
    json_put_string(run->result, "run_id", run->id);
    json_put(run->result, "source", describe_source(run->ticket->record));
    json_put(run->result, "labels", describe_labels(run));
    buffer_done(&run->reply.result);
    run_describe_within(run, run->is_replay ? REPLAY_BYTES_MAX : RECORD_BYTES_MAX);
}

static void put_digest(struct json *event, const char *key, const struct digest *digest)
{
    json_add(event, key, json_new_string(*digest->text ? digest->text : NULL));
}

struct json *run_event(const struct run *run, const char *name)
{
    struct json *event = audit_event_new(name, clock_unix_ms());
    json_put_string(event, "run_id", run->id);
    json_put_string(event, "tenant", run->policy->tenant);
    json_put_string(event, "kind",
                    run->request.input ? request_kind_names[run->request.kind] : NULL);
    json_add(event, "unit", unit_describe(run->unit));
    json_add(event, "source", describe_source(run->ticket->record));
    json_add(event, "labels", describe_labels(run));
    json_put_integer(event, "attempt", run->attempt);
    put_digest(event, "policy_digest", &run->policy->digest);
    put_digest(event, "request_digest", &run->record_digest);
    put_digest(event, "input_digest", &run->input_digest);
    if (run->guard != GUARD_NONE) {
        put_digest(event, "operation_key", &run->operation_key);
        put_digest(event, "request_hash", &run->request_hash);
    }
    return event;
}

void run_describe_within(struct run *run, size_t limit)
{
    buffer_done(&run->result_bytes);
    run->result_bytes = result_fit(run->result, limit);

    /* These come from the result, which for a replay tells of the first run. */
    static const char *const copied[] = {
        "status", "reason", "exit_code", "signal", "unit", "attempt", "receipt", "usage", "worker",
    };
    json_free(run->finished_event);
    struct json *event = run->finished_event = run_event(run, "finished");
    for (size_t i = 0; i < ARRAY_LENGTH(copied); i++)
        json_put(event, copied[i], json_copy(json_get(run->result, copied[i])));

    const struct json *output = json_get(run->result, "output");
    struct digest output_digest =
        json_is_set(output) ? digest_of_json(output) : (struct digest){ 0 };
    struct digest result_digest = digest_of(buffer_slice(&run->result_bytes));
    put_digest(event, "output_digest", &output_digest);
    put_digest(event, "result_digest", &result_digest);
}
