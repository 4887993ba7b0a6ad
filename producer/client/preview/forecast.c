#include "producer/client/preview/forecast.h"

#include <string.h>

#include "shared/base/clock.h"
#include "shared/policy/admission.h"
#include "shared/policy/skip_cause.h"
#include "shared/record/delayed.h"
#include "shared/record/run_id.h"
#include "shared/record/saved_record.h"
#include "shared/record/submitted.h"

const char *const forecast_outcome_names[FORECAST_OUTCOME_COUNT + 1] = {
    [FORECAST_HELD] = "held",
    [FORECAST_RUN] = "run",
    [FORECAST_REJECTED] = "rejected",
    [FORECAST_SKIPPED] = "skipped",
};

/* One record, while its runs are added. */
struct draft {
    const struct forecaster *forecaster;
    const struct kafka_record *record;
    struct forecast *forecast;
    char *run_id; /* The record's. */
    struct json *runs;
    size_t bytes; /* Of `runs`. */
};

/* Gives NULL for a request that has no unit, and for a unit that only the workers may know. */
static int find_unit(const struct forecaster *self, const struct request *request,
                     const struct unit **ret_unit, struct error *err)
{
    *ret_unit = NULL;
    if (request->kind != KIND_UNIT || !self->units ||
        catalog_find(self->units, request->unit_id, request->unit_version, ret_unit, err) == 0)
        return 0;
    return self->has_published_units ? 0 : -1;
}

static int check_policy(const struct draft *draft, const struct request *request,
                        const struct unit **ret_unit, struct error *err)
{
    const struct policy *policy = draft->forecaster->policy;
    if (admit_kind(policy, request, err) < 0 ||
        find_unit(draft->forecaster, request, ret_unit, err) < 0)
        return -1;
    if (request->kind == KIND_UNIT && !*ret_unit) {
        draft->forecast->unchecked++;
        return 0;
    }
    AUTO(unit_free) struct unit *inline_unit = NULL;
    if (request->kind == KIND_INLINE && admit_make_inline_unit(request, &inline_unit, err) < 0)
        return -1;
    return admit_request(policy, request, inline_unit ? inline_unit : *ret_unit, err);
}

static int check_times(const struct request *request, int64_t now_ms, struct error *err)
{
    if (now_ms > request->deadline_ms)
        return error_set(err, ERR_DEADLINE_PASSED, "the deadline %s has passed",
                         clock_format(request->deadline_ms).text);
    return delay_check_distance(request->not_before_ms, now_ms, err);
}

/* Sets `refusal` unless the outcome is FORECAST_RUN. */
static enum forecast_outcome judge(const struct draft *draft, const struct request *request,
                                   struct error *refusal)
{
    const struct policy *policy = draft->forecaster->policy;
    if (admit_tenant(policy, draft->record, refusal) < 0 ||
        (policy->dedupes_events &&
         context_check_event(draft->record, &request->context, refusal) < 0))
        return FORECAST_REJECTED;
    const struct unit *unit;
    if (check_policy(draft, request, &unit, refusal) < 0)
        return policy->binding && !request->is_dry ? FORECAST_HELD : FORECAST_REJECTED;
    if ((unit && !*request->input_blob.text &&
         contracts_check(&unit->contracts, SIDE_INPUT, request->input, refusal) < 0) ||
        check_times(request, draft->forecaster->now_ms, refusal) < 0)
        return FORECAST_REJECTED;
    return FORECAST_RUN;
}

/* 0 stands for at once. */
static int64_t find_due_ms(const struct draft *draft, const struct request *request)
{
    if (request->delay_ms == 0)
        return request->not_before_ms;
    int64_t sent_ms = draft->record->timestamp_ms, now_ms = draft->forecaster->now_ms;
    return request->delay_ms + (delay_trusts_timestamp(sent_ms, now_ms) ? sent_ms : now_ms);
}

static void describe_request(const struct draft *draft, const struct request *request,
                             const char *run_id, struct json *run)
{
    AUTO_FREE char *key = admit_idempotency_key(draft->forecaster->policy, request, run_id);
    int64_t due_ms = find_due_ms(draft, request);
    json_put_string(run, "kind", request_kind_names[request->kind]);
    json_put_string(run, "unit", request->kind == KIND_UNIT ? json_string(request->body) : NULL);
    json_put_string(run, "idempotency_key", key);
    json_put_string(run, "due_at", due_ms > 0 ? clock_format(due_ms).text : NULL);
    json_add(run, "input", json_copy(request->input));
    if (request->is_dry)
        json_put_boolean(run, "dry_run", true);
}

/* `fault` is NULL if the request could be read. */
static void add_run(struct draft *draft, struct request *request, const char *run_id,
                    const struct error *fault)
{
    context_read_headers(draft->record, &request->context);
    request->is_dry |= kafka_record_header(draft->record, HEADER_DRY_RUN).data != NULL;
    struct error refusal = fault ? *fault : (struct error){ 0 };
    enum forecast_outcome outcome = fault ? FORECAST_REJECTED : judge(draft, request, &refusal);
    draft->forecast->runs[outcome]++;
    if (outcome < draft->forecast->outcome)
        draft->forecast->outcome = outcome;
    if (draft->bytes > FORECAST_BYTES_MAX)
        return;

    AUTO_JSON struct json *run = json_new_object();
    json_put_string(run, "outcome", forecast_outcome_names[outcome]);
    json_put_string(run, "run_id", run_id);
    json_put_string(run, "reason", outcome == FORECAST_RUN ? NULL : error_name(refusal.code));
    json_put_string(run, "message", outcome == FORECAST_RUN ? NULL : refusal.message);
    json_add(run, "labels", json_copy(request->labels));
    if (!fault)
        describe_request(draft, request, run_id, run);
    AUTO_FREE char *text = json_print(run, JSON_COMPACT);
    draft->bytes += strlen(text);
    if (draft->bytes <= FORECAST_BYTES_MAX)
        json_append(draft->runs, TAKE(run));
}

/* For a record that is, or was meant as, a request; or whose line cannot be read. */
static void add_whole_request(struct draft *draft)
{
    const struct binding *binding = draft->forecaster->policy->binding;
    DONE(request_done) struct request request = { 0 };
    struct error fault;
    bool is_read = admit_form(draft->record, &fault) == 0 &&
                   (binding ? bound_record_read(binding, draft->record, &request, &fault)
                            : request_decode(draft->record->value, &request, &fault)) >= 0;
    add_run(draft, &request, request.run_id ? request.run_id : draft->run_id,
            is_read ? NULL : &fault);
}

static void add_bound_run(struct draft *draft, const struct bound_record *bound, size_t index)
{
    DONE(request_done) struct request request = { 0 };
    struct error fault;
    bool is_read = bound_record_request(bound, index, &request, &fault) == 0;
    AUTO_FREE char *element_id = bound->elements ? element_name(draft->run_id, index) : NULL;
    add_run(draft, &request, element_id ? element_id : draft->run_id, is_read ? NULL : &fault);
}

static int add_bound_record(struct draft *draft, struct error *err)
{
    const struct policy *policy = draft->forecaster->policy;
    struct json *row = draft->forecast->row;
    DONE(bound_record_done) struct bound_record bound;
    int status = bound_record_open(policy->binding, draft->record, &bound, err);
    if (status < 0 && err->code == ERR_UNREACHABLE)
        return -1;
    if (bound.route && json_get(policy->document, "routes"))
        json_put_integer(row, "route", bound.route - policy->binding->routes);
    if (status < 0) {
        DONE(request_done) struct request request;
        bound_record_label(&bound, &request);
        add_run(draft, &request, draft->run_id, err);
        return 0;
    }
    if (bound.elements)
        json_put_integer(row, "elements", (int64_t)bound.count);
    AUTO_STRINGS struct strings causes = { 0 };
    skip_explain(policy->binding, &bound, &causes);
    json_put(row, "skipped_because", causes.count > 0 ? json_new_strings(&causes) : NULL);
    for (size_t i = 0; i < bound.count; i++)
        add_bound_run(draft, &bound, i);
    return 0;
}

int forecast_make(const struct forecaster *forecaster, const struct kafka_record *record,
                  struct forecast *forecast, struct error *err)
{
    *forecast = (struct forecast){ saved_record_write(record), .outcome = FORECAST_SKIPPED };
    if (record->form == RECORD_UNREADABLE) /* What the value holds is no part of a record. */
        json_free(json_remove(forecast->row, "value"));
    json_put_copies(forecast->row, NULL, "outcome", "skipped_because", "route", "elements", NULL);
    const struct digest digest = digest_of(record->value);
    AUTO_FREE char *run_id = run_id_derive(record, &digest);
    struct draft draft = { forecaster, record, forecast, run_id,
                           .runs = json_add(forecast->row, "runs", json_new_array()) };
    if (!forecaster->policy->binding || record->form == RECORD_UNREADABLE ||
        record_is_submitted(record))
        add_whole_request(&draft);
    else if (add_bound_record(&draft, err) < 0)
        return -1;
    json_put_string(forecast->row, "outcome", forecast_outcome_names[forecast->outcome]);
    return 0;
}

void forecast_done(struct forecast *forecast)
{
    json_free(forecast->row);
    *forecast = (struct forecast){ 0 };
}
