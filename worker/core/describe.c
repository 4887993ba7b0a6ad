/* A run's result and audit events. No I/O happens here. */
#include <stdlib.h>

#include "shared/audit/chain.h"
#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/policy/access.h"
#include "shared/record/deferred.h"
#include "shared/record/result.h"
#include "worker/core/run.h"
#include "worker/plan/capture.h"
#include "worker/plan/tools.h"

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

static void put_digest(struct json *object, const char *key, const struct digest *digest)
{
    json_add(object, key, json_new_string(*digest->text ? digest->text : NULL));
}

static struct json *describe_receipt(const struct run *run, const char *state)
{
    struct json *receipt = json_new_object();
    json_put_string(receipt, "state", state);
    json_put_boolean(receipt, "replayed", run->is_replay);
    json_put_string(receipt, "operation_key", run->operation_key.text);
    return receipt;
}

void run_describe_operation(struct run *run, const char *idempotency_key)
{
    AUTO_JSON struct json *about = json_new_object();
    json_put_string(about, "tenant", run->policy->tenant);
    json_put_string(about, "kind", request_kind_names[run->request.kind]);
    json_put_string(about, "unit_id", run->request.unit_id);
    if (run->request.kind == KIND_UNIT)
        json_add(about, "unit", unit_describe(run->unit));
    json_put_string(about, "idempotency_key", idempotency_key);
    json_put_string(about, "worker", run->engine->worker_name);
    json_put(json_add(about, "source", describe_source(run->ticket->record)), "key", NULL);
    json_put_integer(about, "timestamp_ms", run->ticket->record->timestamp_ms);
    run->about = json_print(about, JSON_COMPACT);
}

void run_describe_cancellation(const struct run *run, struct error *ret_verdict)
{
    const char *reason = json_get_string(run->cancellation, "reason");
    const char *moment = run->was_executed ? "while it ran, so it may have done part of its work"
                         : run->earlier_attempts > 0 ? "before its next attempt"
                                                     : "before it started";
    error_record(ret_verdict, ERR_CANCELLED, 0, "the run was cancelled %s%s%s", moment,
                 reason ? ": " : "", reason ? reason : "");
}

/* Gives the state in which the run leaves its receipt, or NULL if it leaves none. */
static const char *write_outcome(struct run *run, bool is_judged, struct json *result)
{
    const struct outcome *outcome = &run->execution.outcome;
    enum progress progress = run_progress(run);
    if (!is_judged)
        verdict_write(&run->plan, outcome, run->unit, &run->secrets, result);
    if (run->request.workspace)
        json_put(result, "workspace", run_files_describe_workspace(run->run_files));
    json_put_string(result, "started_at", clock_format(run->started_ms).text);
    if (run->was_cut_short) {
        struct error verdict;
        run_describe_cancellation(run, &verdict);
        result_set_verdict(result, &verdict);
        json_put(result, "output", NULL);
    }
    if (run->guard == GUARD_NONE || progress == PROGRESS_NEVER_STARTED)
        return NULL;
    if (progress == PROGRESS_ENDED)
        return "completed";

    struct error lost = outcome->end.error;
    error_prefix(&lost, ERR_WORKER_LOST, "the run's effect may or may not have happened");
    result_set_verdict(result, &lost);
    return "ambiguous";
}

/* "Rejected" would say that nothing has run. */
static const char *write_refusal(struct run *run, struct json *result)
{
    if (run->refusal.code == ERR_CANCELLED)
        run_describe_cancellation(run, &run->refusal); /* The receipt may have told of attempts. */
    if (run->earlier_attempts > 0 && error_means_nothing_ran(run->refusal.code))
        error_prefix(&run->refusal, ERR_RETRY_REFUSED, "it has run, and may not run again (%s)",
                     error_name(run->refusal.code));
    result_set_verdict(result, &run->refusal);
    if (run->guard == GUARD_RETRYING)
        return "completed";
    return run->refusal.code == ERR_WORKER_LOST ? "ambiguous" : NULL;
}

static void write_environment(const struct run *run, struct json *result)
{
    const struct tree_request *tree_request = &run->tree_request;
    bool is_built = *tree_request->key.text;
    if (run->refusal.code == ERR_BUILD_FAILED) {
        verdict_write_stream(result, "stdout", &tree_request->output, &run->secrets);
        verdict_write_stream(result, "stderr", &tree_request->errors, &run->secrets);
    }
    struct json *sandbox = json_get(result, "sandbox");
    if (!json_is_set(sandbox))
        return;
    json_put_string(sandbox, "cache_key", is_built ? tree_request->key.text : NULL);
    json_put_string(sandbox, "cache",
                    !is_built                    ? NULL
                    : tree_request->caused_build ? "miss"
                                                 : "hit");
}

/* A model reads only the text, and would otherwise build on files that are not there. */
static void tell_model_of_workspace(const struct run *run, struct json *result)
{
    const char *workspace = run->request.workspace;
    if (run->request.kind != KIND_TOOL || !workspace ||
        policy_pinned_folder(run->policy, workspace))
        return;
    if (run_progress(run) != PROGRESS_NEVER_STARTED)
        tools_tell_of_saving(run->run_files->is_stored ? SAVING_DONE : SAVING_FAILED, result);
    else if (run->refusal.code == ERR_WORKER_LOST)
        tools_tell_of_saving(SAVING_UNKNOWN, result);
}

static struct json *describe_anew(struct run *run)
{
    bool is_judged = run->unloaded != NULL;
    struct json *result = is_judged ? TAKE(run->unloaded) : result_new();
    const char *receipt_state =
        run->was_executed ? write_outcome(run, is_judged, result) : write_refusal(run, result);
    write_environment(run, result);
    tell_model_of_workspace(run, result);
    if (receipt_state)
        put_digest(json_put(result, "receipt", describe_receipt(run, receipt_state)),
                   "collect_digest", &run->collect_digest);
    json_put_string(result, "tenant", run->policy->tenant);
    json_put(result, "unit", unit_describe(run->unit));
    json_put_integer(result, "attempt", run->was_executed ? run->attempt : run->earlier_attempts);
    json_put_string(result, "worker", run->engine->worker_name);
    json_put_string(result, "received_at", clock_format(run->received_ms).text);
    json_put_string(result, "finished_at", clock_format(run->finished_ms).text);
    return result;
}

/* The request's hash leaves `collect` out, and stored receipts fix what it covers. A result that an
 * operator, a mend or the first release has stored does not say what was collected. */
static bool asks_for_other_files(const struct run *run, const struct json *stored)
{
    const struct json *collected = json_at(stored, "/receipt/collect_digest");
    return *run->collect_digest.text && collected &&
           !text_equal(json_string(collected), run->collect_digest.text);
}

static struct json *describe_replay(struct run *run)
{
    AUTO_JSON struct json *result = NULL;
    if (json_parse_record(buffer_slice(&run->reply.result), &result, &(struct error){ 0 }) < 0 ||
        !json_get_string(result, "stdout") || !json_get_string(result, "stderr") ||
        !json_get_string(result, "status")) {
        error_record(&run->refusal, ERR_WORKER_LOST, 0,
                     "the run has ended before, but the result in its receipt is damaged");
        return describe_anew(run);
    }
    if (asks_for_other_files(run, result)) {
        run->is_replay = false;
        run->earlier_attempts = 0;
        error_record(&run->refusal, ERR_IDEMPOTENCY_CONFLICT, 0,
                     "a request with another `collect`, or none, has used this idempotency key, "
                     "which is the run_id unless given; send that one again, or use a new key");
        return describe_anew(run);
    }

    /* A receipt that no run has completed says who has. */
    struct json *receipt = describe_receipt(run, "completed");
    json_add(receipt, "first_run_id", json_copy(json_get(result, "run_id")));
    static const char *const kept[] = { "origin", "output_lost", "first_run_id", "collect_digest" };
    for (size_t i = 0; i < ARRAY_LENGTH(kept); i++)
        if (json_get(json_get(result, "receipt"), kept[i]))
            json_put(receipt, kept[i], json_remove(json_get(result, "receipt"), kept[i]));
    json_put(result, "receipt", receipt);
    return TAKE(result);
}

struct json *run_event(const struct run *run, const char *name)
{
    struct json *event = audit_event_new(name, clock_unix_ms());
    json_put_string(event, "run_id", run->id);
    json_put_string(event, "tenant", run->policy->tenant);
    json_put_string(event, "kind",
                    *run->input_digest.text ? request_kind_names[run->request.kind] : NULL);
    json_put_string(event, "unit_id", run->request.unit_id);
    json_add(event, "unit", unit_describe(run->unit));
    json_put_string(event, "signer",
                    run->unit && *run->unit->signer.text ? run->unit->signer.text : NULL);
    json_put_string(event, "worker", run->engine->worker_name);
    json_put_integer(event, "sent_ms", run->ticket->record->timestamp_ms);
    json_add(event, "source", describe_source(run->ticket->record));
    if (run->provenance.opened)
        json_add(event, "origin", describe_source(run->provenance.opened));
    json_add(event, "labels", describe_labels(run));
    if (run->request.workspace)
        json_put_string(event, "workspace", run->request.workspace);
    context_describe(&run->request.context, event);
    json_put_integer(event, "attempt", run->attempt);
    put_digest(event, "policy_digest", &run->policy->digest);
    put_digest(event, "request_digest", &run->record_digest);
    put_digest(event, "input_digest", &run->input_digest);
    struct slice origin = kafka_record_header(run->ticket->record, HEADER_REDRIVE);
    if (origin.data)
        json_add(event, "redriven_from", json_new_bytes(utf8_prefix(origin, REQUEST_ID_BYTES_MAX)));
    if (run->guard != GUARD_NONE) {
        put_digest(event, "operation_key", &run->operation_key);
        put_digest(event, "request_hash", &run->request_hash);
        json_put_integer(event, "receipt_days", run->engine->receipts->lifetime_ms / MS_PER_DAY);
    }
    return event;
}

static struct json *describe_canceller(const struct json *cancellation)
{
    static const char *const copied[] = { "time", "operator", "reason" };
    struct json *canceller = json_new_object();
    for (size_t i = 0; i < ARRAY_LENGTH(copied); i++)
        json_put_string(canceller, copied[i], json_get_string(cancellation, copied[i]));
    return canceller;
}

/* Without its unit nobody knows what that would have kept. */
static void add_content(struct run *run, const struct json *result)
{
    if (!run->policy->audits_content || run->is_undecodable ||
        (run->request.kind == KIND_UNIT && !run->unit) ||
        run_read_request(run, &(struct error){ 0 }) < 0)
        return;
    bool lacks_secrets = access_has_secrets(&run->request, run->unit) &&
                         run->plan.step_count == 0 && !run->was_executed;
    struct json *content =
        capture_content(&run->request, run->unit, lacks_secrets ? NULL : &run->secrets, result);
    if (content)
        json_add(run->finished_event, "content", content);
    request_shed(&run->request);
}

static void add_files(const struct json *result, struct json *event)
{
    const struct json *workspace = json_get(result, "workspace");
    if (json_get(workspace, "revision")) {
        json_add(event, "workspace_revision", json_copy(json_get(workspace, "revision")));
        json_add(event, "workspace_listing", json_copy(json_get(workspace, "listing")));
    }
    if (json_get(result, "files_limit_hit"))
        json_put_string(event, "files_digest", digest_of_json(json_get(result, "files")).text);
}

/* Only the bytes are kept, as the tree may take forty times as much. */
static void keep(struct run *run, struct json *result, size_t limit)
{
    buffer_done(&run->result_bytes);
    run->result_bytes = result_fit(result, limit);

    json_free(run->finished_event);
    struct json *event = run->finished_event = run_event(run, "finished");
    /* These come from the result, which for a replay tells of the first run. */
    json_put_copies(event, result, "status", "reason", "exit_code", "signal", "unit", "attempt",
                    "receipt", "usage", "worker", NULL);
    if (run->cancellation)
        json_add(event, "cancellation", describe_canceller(run->cancellation));

    const struct json *output = json_get(result, "output");
    struct digest output_digest =
        json_is_set(output) ? digest_of_json(output) : (struct digest){ 0 };
    digest_parse(json_string(json_at(result, "/output_blob/output_digest")), &output_digest);
    struct digest result_digest = digest_of(buffer_slice(&run->result_bytes));
    put_digest(event, "output_digest", &output_digest);
    put_digest(event, "result_digest", &result_digest);
    add_files(result, event);
    add_content(run, result);
}

void run_describe(struct run *run)
{
    AUTO_JSON struct json *result = run->is_replay ? describe_replay(run) : describe_anew(run);
    json_put_string(result, "run_id", run->id);
    struct json *source = json_put(result, "source", describe_source(run->provenance.record));
    if (run->policy != run->provenance.policy)
        json_put(source, "key", NULL); /* This results topic may be another tenant's. */
    json_put(result, "labels", describe_labels(run));
    context_describe(&run->request.context, result);
    buffer_done(&run->reply.result);
    keep(run, result, run->is_replay ? REPLAY_BYTES_MAX : RECORD_BYTES_MAX);
}

void run_describe_within(struct run *run, size_t limit)
{
    AUTO_JSON struct json *result = NULL;
    if (json_parse_record(buffer_slice(&run->result_bytes), &result, &(struct error){ 0 }) == 0)
        keep(run, result, limit);
}

void run_describe_conflict(struct run *run)
{
    AUTO_JSON struct json *result = NULL;
    struct error conflict;
    run->run_files->next_head = (struct workspace){ 0 };
    if (json_parse_record(buffer_slice(&run->result_bytes), &result, &conflict) < 0)
        result = describe_anew(run);
    lease_describe_loss(&conflict);
    result_set_verdict(result, &conflict);
    run->run_files->is_stored = false;
    json_put(result, "workspace", run_files_describe_workspace(run->run_files));
    tell_model_of_workspace(run, result);
    keep(run, result, RECORD_BYTES_MAX);
}
