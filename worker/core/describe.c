#include "worker/core/describe.h"

#include "shared/audit/chain.h"
#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/policy/access.h"
#include "shared/record/deferred.h"
#include "shared/record/result.h"
#include "worker/core/measure.h"
#include "worker/core/run.h"
#include "worker/plan/capture.h"
#include "worker/plan/tools.h"

#define KEY_SHOWN_BYTES_MAX KIB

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
    return run->admission.request.labels ? json_copy(run->admission.request.labels)
                                         : json_new_object();
}

static void put_digest(struct json *object, const char *key, const struct digest *digest)
{
    json_add(object, key, json_new_string(*digest->text ? digest->text : NULL));
}

static struct json *describe_receipt(const struct run *run, const char *state)
{
    struct json *receipt = json_new_object();
    json_put_string(receipt, "state", state);
    json_put_boolean(receipt, "replayed", run->guard.is_replay);
    json_put_string(receipt, "operation_key", run->admission.operation_key.text);
    return receipt;
}

char *describe_operation(const struct run *run)
{
    AUTO_JSON struct json *about = json_new_object();
    json_put_string(about, "tenant", run->policy->tenant);
    json_put_string(about, "kind", request_kind_names[run->admission.request.kind]);
    json_put_string(about, "unit_id", run->admission.request.unit_id);
    if (run->admission.request.kind == KIND_UNIT)
        json_add(about, "unit", unit_describe(run->admission.unit));
    json_put_string(about, "idempotency_key", run->admission.idempotency_key);
    json_put_string(about, "worker", run->engine->worker_name);
    json_put(json_add(about, "source", describe_source(run->ticket->record)), "key", NULL);
    json_put_integer(about, "timestamp_ms", run->ticket->record->timestamp_ms);
    parent_describe(run->parent, about);
    return json_print(about, JSON_COMPACT);
}

void describe_cancellation(const struct run *run, struct error *ret_verdict)
{
    const char *reason = json_get_string(run->cancellation, "reason");
    const char *moment = run->attempt.was_executed
                             ? "while it ran, so it may have done part of its work"
                         : guard_earlier_attempts(run) > 0 ? "before its next attempt"
                                                           : "before it started";
    error_record(ret_verdict, ERR_CANCELLED, 0, "the run was cancelled %s%s%s", moment,
                 reason ? ": " : "", reason ? reason : "");
}

/* Gives the state in which the run leaves its receipt, or NULL if it leaves none. */
static const char *write_outcome(const struct run *run, bool is_judged, struct json *result)
{
    const struct outcome *outcome = &run->attempt.execution.outcome;
    enum progress progress = execute_progress(run);
    if (!is_judged)
        verdict_write(&run->preparation.plan, outcome, run->admission.unit,
                      &run->preparation.secrets, result);
    json_put_string(result, "started_at", clock_format(run->attempt.started_ms).text);
    if (run->attempt.was_cut_short) {
        struct error verdict;
        describe_cancellation(run, &verdict);
        result_set_verdict(result, &verdict);
        json_put(result, "output", NULL);
    }
    if (!run->admission.is_guarded || progress == PROGRESS_NEVER_STARTED)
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
        describe_cancellation(run, &run->refusal); /* The receipt may have told of attempts. */
    if (guard_earlier_attempts(run) > 0 && error_means_nothing_ran(run->refusal.code))
        error_prefix(&run->refusal, ERR_RETRY_REFUSED, "it has run, and may not run again (%s)",
                     error_name(run->refusal.code));
    result_set_verdict(result, &run->refusal);
    if (run->guard.duty == DUTY_END_RETRIES)
        return "completed";
    return run->refusal.code == ERR_WORKER_LOST ? "ambiguous" : NULL;
}

static void write_environment(const struct run *run, struct json *result)
{
    const struct tree_request *tree = &run->preparation.tree;
    bool is_built = *tree->key.text;
    if (run->refusal.code == ERR_BUILD_FAILED) {
        verdict_write_stream(result, "stdout", &tree->output, &run->preparation.secrets);
        verdict_write_stream(result, "stderr", &tree->errors, &run->preparation.secrets);
    }
    if (run->refusal.code == ERR_LOAD_FAILED) {
        verdict_write_stream(result, "stdout", &run->residency.output, &run->preparation.secrets);
        verdict_write_stream(result, "stderr", &run->residency.errors, &run->preparation.secrets);
    }
    struct json *sandbox = json_get(result, "sandbox");
    if (!json_is_set(sandbox))
        return;
    json_put_string(sandbox, "cache_key", is_built ? tree->key.text : NULL);
    json_put_string(sandbox, "cache", !is_built ? NULL : tree->caused_build ? "miss" : "hit");
}

/* A model reads only a tool's text, and would otherwise build on files that are not there. */
static void tell_model_of_workspace(const struct run *run, struct json *result)
{
    const char *workspace = run->admission.request.workspace;
    if (run->admission.request.kind != KIND_TOOL || policy_pinned_folder(run->policy, workspace))
        return;
    if (execute_progress(run) != PROGRESS_NEVER_STARTED) {
        bool is_stored = run->engine->ports->files.is_stored(run->preparation.files);
        tools_tell_of_saving(is_stored ? SAVING_DONE : SAVING_FAILED, result);
    } else if (run->refusal.code == ERR_WORKER_LOST) {
        tools_tell_of_saving(SAVING_UNKNOWN, result);
    }
}

void describe_workspace(const struct run *run, struct json *result)
{
    if (!run->admission.request.workspace)
        return;
    if (run->attempt.was_executed)
        json_put(result, "workspace",
                 run->engine->ports->files.describe_workspace(run->preparation.files));
    tell_model_of_workspace(run, result);
}

struct json *describe_result(struct run *run, struct json *judged)
{
    struct json *result = judged ? judged : result_new();
    const char *receipt_state = run->attempt.was_executed
                                    ? write_outcome(run, judged != NULL, result)
                                    : write_refusal(run, result);
    write_environment(run, result);
    describe_workspace(run, result);
    keep_alive_describe(run, result);
    if (receipt_state)
        put_digest(json_put(result, "receipt", describe_receipt(run, receipt_state)),
                   "collect_digest", &run->admission.collect_digest);
    json_put_string(result, "tenant", run->policy->tenant);
    json_put(result, "unit", unit_describe(run->admission.unit));
    json_put_integer(result, "attempt",
                     run->attempt.was_executed ? run->guard.attempt : guard_earlier_attempts(run));
    json_put_string(result, "worker", run->engine->worker_name);
    json_put_string(result, "received_at", clock_format(run->received_ms).text);
    json_put_string(result, "finished_at", clock_format(run->conclusion.finished_ms).text);
    return result;
}

/* The request's hash leaves `collect` out, and stored receipts fix what it covers. A result that an
 * operator, a mend or the first release has stored does not say what was collected. */
static bool asks_for_other_files(const struct run *run, const struct json *stored)
{
    const struct json *collected = json_at(stored, "/receipt/collect_digest");
    return *run->admission.collect_digest.text && collected &&
           !text_equal(json_string(collected), run->admission.collect_digest.text);
}

struct json *describe_replay(const struct run *run, struct slice stored, struct error *ret_refusal)
{
    AUTO_JSON struct json *result = NULL;
    if (json_parse_record(stored, &result, &(struct error){ 0 }) < 0 ||
        !json_get_string(result, "stdout") || !json_get_string(result, "stderr") ||
        !json_get_string(result, "status")) {
        error_record(ret_refusal, ERR_WORKER_LOST, 0,
                     "the run has ended before, but the result in its receipt is damaged");
        return NULL;
    }
    if (asks_for_other_files(run, result)) {
        error_record(ret_refusal, ERR_IDEMPOTENCY_CONFLICT, 0,
                     "a request with another `collect`, or none, has used this idempotency key, "
                     "which is the run_id unless given; send that one again, or use a new key");
        return NULL;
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

struct json *describe_event(const struct run *run, const char *name)
{
    struct json *event = audit_event_new(name, engine_unix_ms(run->engine));
    json_put_string(event, "run_id", run->id);
    json_put_string(event, "tenant", run->policy->tenant);
    json_put_string(
        event, "kind",
        *run->admission.input_digest.text ? request_kind_names[run->admission.request.kind] : NULL);
    json_put_string(event, "unit_id", run->admission.request.unit_id);
    json_add(event, "unit", unit_describe(run->admission.unit));
    json_put_string(event, "signer",
                    run->admission.unit && *run->admission.unit->signer.text
                        ? run->admission.unit->signer.text
                        : NULL);
    json_put_string(event, "worker", run->engine->worker_name);
    json_put_integer(event, "sent_ms", run->ticket->record->timestamp_ms);
    json_add(event, "source", describe_source(run->ticket->record));
    if (run->provenance.opened)
        json_add(event, "origin", describe_source(run->provenance.opened));
    if (run->parent)
        parent_describe(run->parent, event);
    json_add(event, "labels", describe_labels(run));
    if (run->admission.request.workspace)
        json_put_string(event, "workspace", run->admission.request.workspace);
    context_describe(&run->admission.request.context, event);
    json_put_integer(event, "attempt", run->guard.attempt);
    put_digest(event, "policy_digest", &run->policy->digest);
    put_digest(event, "request_digest", &run->admission.record_digest);
    put_digest(event, "input_digest", &run->admission.input_digest);
    struct slice origin = kafka_record_header(run->ticket->record, HEADER_REDRIVE);
    if (origin.data)
        json_add(event, "redriven_from", json_new_bytes(utf8_prefix(origin, REQUEST_ID_BYTES_MAX)));
    if (run->admission.is_guarded) {
        put_digest(event, "operation_key", &run->admission.operation_key);
        put_digest(event, "request_hash", &run->admission.request_hash);
        json_put_integer(event, "receipt_days", run->engine->receipts->lifetime_ms / MS_PER_DAY);
    } else if (run->admission.idempotency_key &&
               !text_equal(run->admission.idempotency_key, run->id)) {
        put_digest(event, "unguarded_key", &run->admission.operation_key);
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
static void add_content(struct run *run, const struct json *result, struct json *event)
{
    if (!run->policy->audits_content || run->admission.is_undecodable ||
        (run->admission.request.kind == KIND_UNIT && !run->admission.unit) ||
        admit_restore_input(run, &(struct error){ 0 }) < 0)
        return;
    bool lacks_secrets = access_has_secrets(&run->admission.request, run->admission.unit) &&
                         run->preparation.plan.step_count == 0 &&
                         (!run->attempt.was_executed || run->preparation.secrets.count == 0);
    struct json *content =
        capture_content(&run->admission.request, run->admission.unit,
                        lacks_secrets ? NULL : &run->preparation.secrets, result);
    if (content)
        json_add(event, "content", content);
    admit_drop_input(run);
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

struct json *describe_finished(struct run *run, const struct json *result, struct slice bytes)
{
    struct json *event = describe_event(run, "finished");
    /* These come from the result, which for a replay tells of the first run. */
    json_put_copies(event, result, "status", "reason", "exit_code", "signal", "unit", "attempt",
                    "receipt", "usage", "queued_ms", "worker", NULL);
    if (json_get(result, "batch"))
        json_add(event, "batch", json_copy(json_get(result, "batch")));
    if (run->cancellation)
        json_add(event, "cancellation", describe_canceller(run->cancellation));

    const struct json *output = json_get(result, "output");
    struct digest output_digest =
        json_is_set(output) ? digest_of_json(output) : (struct digest){ 0 };
    digest_parse(json_string(json_at(result, "/output_blob/output_digest")), &output_digest);
    struct digest result_digest = digest_of(bytes);
    put_digest(event, "output_digest", &output_digest);
    put_digest(event, "result_digest", &result_digest);
    add_files(result, event);
    add_content(run, result, event);
    return event;
}

/* Whether `result` is a stored one that was made for this very record. */
static bool has_answered(const struct json *result, const struct kafka_record *record)
{
    const struct json *source = json_get(result, "source");
    return text_equal(json_get_string(source, "topic"), record->topic) &&
           json_integer(json_get(source, "partition"), -1) == record->partition &&
           json_integer(json_get(source, "offset"), -1) == record->offset;
}

void describe_request(const struct run *run, struct json *result)
{
    if (!json_is_set(json_get(result, "queued_ms")) || !has_answered(result, run->ticket->record))
        json_put_integer(result, "queued_ms", measure_queued_ms(run));
    json_put_string(result, "run_id", run->id);
    struct json *source = json_put(result, "source", describe_source(run->provenance.record));
    if (run->policy != run->provenance.policy)
        json_put(source, "key", NULL);    /* This results topic may be another tenant's. */
    parent_describe(run->parent, result); /* A replay may have that of its first run. */
    json_put(result, "labels", describe_labels(run));
    context_describe(&run->admission.request.context, result);
}
