#include "producer/client/runs/evidence.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/policy/bound_record.h"
#include "shared/record/control.h"
#include "shared/record/deferred.h"
#include "shared/record/presence.h"
#include "shared/record/result.h"
#include "shared/record/run_id.h"
#include "shared/record/waits.h"

struct evidence evidence_new(const char *run_id, const char *tenant)
{
    AUTO_JSON struct json *id = json_new_string(run_id);
    return (struct evidence){ run_id, tenant, .quoted_id = json_print(id, JSON_COMPACT) };
}

void evidence_expect_element(struct evidence *evidence)
{
    bool has_elements = evidence->binding && binding_has_for_each(evidence->binding);
    const char *colon = strrchr(evidence->run_id, ':');
    int64_t index;
    if (!has_elements || !colon || !text_to_integer(colon + 1, &index) || index < 0 ||
        !text_equal(text_of_integer(index).text, colon + 1))
        return;
    evidence->index = (size_t)index;
    evidence->whole_id = memory_copy(evidence->run_id, (size_t)(colon - evidence->run_id));
    evidence->whole = NEW(struct evidence);
    *evidence->whole = evidence_new(evidence->whole_id, evidence->tenant);
    evidence->whole->topic = evidence->topic;
}

void evidence_done(struct evidence *evidence)
{
    struct sighting *all[] = {
        &evidence->live,    &evidence->result, &evidence->finished,     &evidence->event,
        &evidence->request, &evidence->copy,   &evidence->cancellation, &evidence->wait,
    };
    for (size_t i = 0; i < ARRAY_LENGTH(all); i++)
        json_free(TAKE(all[i]->record));
    json_free(TAKE(evidence->receipt));
    free(TAKE(evidence->quoted_id));
    if (evidence->whole)
        evidence_done(evidence->whole);
    free(TAKE(evidence->whole));
    free(TAKE(evidence->whole_id));
}

static bool is_ambiguous(const struct json *record)
{
    return text_equal(json_get_string(record, "status"), "ambiguous");
}

static bool is_ours(const struct evidence *evidence, const struct json *record)
{
    const char *tenant = json_get_string(record, "tenant");
    return text_equal(json_get_string(record, "run_id"), evidence->run_id) &&
           (!evidence->tenant || !tenant || text_equal(tenant, evidence->tenant));
}

static struct standing standing_of(const struct json *record, int64_t time_ms)
{
    return (struct standing){ time_ms, json_integer(json_get(record, "attempt"), 0),
                              is_ambiguous(record) };
}

/* Owns `record`. */
static void offer(struct sighting *best, struct json *record, int64_t time_ms)
{
    bool is_better = !best->record || result_supersedes(standing_of(record, time_ms),
                                                        standing_of(best->record, best->time_ms));
    json_free(is_better ? best->record : record);
    if (is_better)
        *best = (struct sighting){ record, time_ms };
}

static struct json *read_if_ours(const struct evidence *evidence, struct slice bytes)
{
    AUTO_JSON struct json *record = NULL;
    if (bytes.size == 0 ||
        !memmem(bytes.data, bytes.size, evidence->quoted_id, strlen(evidence->quoted_id)) ||
        json_parse_record(bytes, &record, &(struct error){ 0 }) < 0 || !is_ours(evidence, record))
        return NULL;
    return TAKE(record);
}

void evidence_take_result(const struct kafka_record *record, void *context)
{
    struct evidence *evidence = context;
    struct json *result = read_if_ours(evidence, record->value);
    if (result)
        offer(&evidence->result, result, record->timestamp_ms);
    else if (evidence->whole)
        evidence_take_result(record, evidence->whole);
}

void evidence_offer_event(struct evidence *evidence, struct json *event, int64_t time_ms)
{
    bool is_final = text_equal(json_get_string(event, "event"), "finished");
    offer(is_final ? &evidence->finished : &evidence->event, event, time_ms);
}

void evidence_take_audit(const struct kafka_record *record, void *context)
{
    struct evidence *evidence = context;
    struct json *event = read_if_ours(evidence, record->value);
    if (event)
        evidence_offer_event(evidence, event, record->timestamp_ms);
    else if (evidence->whole)
        evidence_take_audit(record, evidence->whole);
}

static void offer_place(struct sighting *best, const struct kafka_record *record)
{
    struct json *request = json_new_object();
    struct json *source = json_add(request, "source", json_new_object());
    json_put_string(source, "topic", record->topic);
    json_put_integer(source, "partition", record->partition);
    json_put_integer(source, "offset", record->offset);
    offer(best, request, record->timestamp_ms);
}

/* While its schema cannot be had, the record waits, and may have any element. */
static bool has_our_element(const struct evidence *evidence, const struct kafka_record *record)
{
    DONE(bound_record_done) struct bound_record opened;
    struct error err;
    if (bound_record_open(evidence->binding, record, &opened, &err) < 0)
        return err.code == ERR_UNREACHABLE;
    return opened.elements && evidence->index < opened.count;
}

void evidence_take_request(const struct kafka_record *record, void *context)
{
    struct evidence *evidence = context;
    AUTO_FREE char *id = run_id_of(record, evidence->binding != NULL);
    AUTO_FREE char *element_id = evidence->whole ? element_name(id, evidence->index) : NULL;
    bool is_of_whole = evidence->whole && text_equal(element_id, evidence->run_id);
    if (is_of_whole)
        offer_place(&evidence->whole->request, record);
    if (text_equal(id, evidence->run_id) || (is_of_whole && has_our_element(evidence, record)))
        offer_place(&evidence->request, record);
}

void evidence_take_copy(const struct kafka_record *record, void *context)
{
    struct evidence *evidence = context;
    if (evidence->whole)
        evidence_take_copy(record, evidence->whole);
    if (!slice_equal(kafka_record_header(record, HEADER_RUN_ID), slice_of(evidence->run_id)))
        return;
    AUTO_FREE struct kafka_record *opened = deferred_open(record);
    if (!opened || !evidence->topic || text_equal(opened->topic, evidence->topic))
        offer_place(&evidence->copy, record);
}

void evidence_take_control(const struct kafka_record *record, void *context)
{
    struct evidence *evidence = context;
    AUTO_JSON struct json *cancel = control_read(record->value, CONTROL_CANCEL);
    if (is_ours(evidence, cancel))
        offer(&evidence->cancellation, TAKE(cancel), record->timestamp_ms);
    else if (evidence->whole)
        evidence_take_control(record, evidence->whole);
}

/* While a partition moves, one worker may run what another waits for. */
void evidence_offer_live(struct evidence *evidence, const struct json *shown,
                         const struct json *run)
{
    const char *received = json_get_string(run, "received_at");
    int64_t received_ms;
    if (!received || !clock_parse(received, &received_ms, NULL) ||
        text_equal(json_get_string(evidence->live.record, "state"), "running"))
        return;
    json_free(evidence->live.record);
    evidence->live = (struct sighting){ json_copy(run), received_ms };
    json_put_string(evidence->live.record, "worker", json_get_string(shown, "worker"));
    const char *hold = json_get_string(run, "hold");
    if (hold)
        json_put_string(evidence->live.record, "message",
                        json_get_string(json_get(shown, "holds"), hold));
}

void evidence_take_live(struct evidence *evidence, struct slice list)
{
    AUTO_JSON struct json *shown = NULL;
    if (json_parse_data(list, &shown, &(struct error){ 0 }) < 0 ||
        !text_equal(json_get_string(shown, "schema"), PRESENCE_SCHEMA))
        return;
    JSON_FOR_EACH(run, json_get(shown, "runs")) {
        if (is_ours(evidence, run))
            evidence_offer_live(evidence, shown, run);
        else if (evidence->whole && is_ours(evidence->whole, run))
            evidence_offer_live(evidence->whole, shown, run);
    }
}

/* While a partition moves, two workers may list it. The later list counts. */
void evidence_take_waits(struct evidence *evidence, const struct json *source, struct slice list)
{
    AUTO_JSON struct json *shown = NULL;
    if (evidence->whole)
        evidence_take_waits(evidence->whole, source, list);
    if (json_parse_data(list, &shown, &(struct error){ 0 }) < 0)
        return;
    const char *name = waits_find(shown, source);
    const char *time = json_get_string(shown, "time");
    int64_t shown_ms;
    if (!name || !time || !clock_parse(time, &shown_ms, NULL))
        return;

    struct json *wait = json_put_copies(json_new_object(), shown, "worker", NULL);
    bool is_retry = text_equal(name, "retry");
    json_put_string(wait, "state", is_retry ? "retrying" : "waiting");
    if (is_retry)
        json_put_copies(wait, evidence->event.record, "attempt", "retry_at", NULL);
    else
        json_put_string(wait, "waits_for", name);
    const char *hold = text_equal(name, "operator") ? json_get_string(source, "topic")
                       : text_equal(name, "disk")   ? PRESENCE_DISK_HOLD
                                                    : NULL;
    if (hold)
        json_put_string(wait, "message", json_get_string(json_get(shown, "holds"), hold));
    offer(&evidence->wait, wait, shown_ms);
}

bool evidence_has_own_trace(const struct evidence *evidence)
{
    return evidence->live.record || evidence->result.record || evidence->finished.record ||
           evidence->event.record || evidence->copy.record;
}

int64_t evidence_last_seen(const struct evidence *evidence)
{
    const struct sighting *all[] = {
        &evidence->live,  &evidence->result,  &evidence->finished,
        &evidence->event, &evidence->request, &evidence->copy,
    };
    int64_t last_ms = INT64_MIN;
    for (size_t i = 0; i < ARRAY_LENGTH(all); i++)
        if (all[i]->record && all[i]->time_ms > last_ms)
            last_ms = all[i]->time_ms;
    return last_ms;
}

const char *evidence_operation_key(const struct evidence *evidence)
{
    const struct json *places[] = {
        json_get(evidence->result.record, "receipt"),
        evidence->finished.record,
        evidence->event.record,
    };
    for (size_t i = 0; i < ARRAY_LENGTH(places); i++)
        if (json_get_string(places[i], "operation_key"))
            return json_get_string(places[i], "operation_key");
    return NULL;
}

static void copy_known(struct json *answer, const struct json *from)
{
    JSON_FOR_EACH(field, from)
        if (json_type(json_get(answer, json_key(field))) == JSON_NULL)
            json_put(answer, json_key(field), json_copy(field));
    if (!json_get_string(answer, "unit_id"))
        json_put_string(answer, "unit_id", json_string(json_at(from, "/unit/id")));
}

/* Gives NULL for the result of an earlier try, if a copy has a verdict whose result is not there.
 */
static const struct json *current_result(const struct evidence *evidence)
{
    bool is_replaced = evidence->copy.record && evidence->finished.record &&
                       evidence->result.time_ms < evidence->copy.time_ms &&
                       evidence->copy.time_ms <= evidence->finished.time_ms;
    return is_replaced ? NULL : evidence->result.record;
}

/* The trail has the verdict of a run even if Kafka has refused its result. */
static void note_refused_result(const struct evidence *evidence, struct json *answer)
{
    const struct json *event = evidence->event.record;
    if (current_result(evidence) || evidence->event.time_ms < evidence->finished.time_ms ||
        !text_equal(json_get_string(event, "event"), "delivery_refused") ||
        !text_equal(json_get_string(event, "record"), "result"))
        return;
    json_put(answer, "last_event", json_copy(event));
    json_put_string(answer, "message",
                    "Kafka has refused its result; mend the results topic, then use `runfleet dead "
                    "redrive`");
}

static void write_verdict(const struct evidence *evidence, const struct sighting *verdict,
                          struct json *answer)
{
    const struct json *stored = json_get(evidence->receipt, "result");
    bool is_superseded = is_ambiguous(verdict->record) && json_is_set(stored);
    json_put_string(answer, "state", "finished");
    copy_known(answer, is_superseded ? stored : verdict->record);
    if (!json_get_string(answer, "finished_at"))
        json_put_string(answer, "finished_at", json_get_string(verdict->record, "time"));
    json_put(answer, "result", json_copy(is_superseded ? stored : current_result(evidence)));
    note_refused_result(evidence, answer);
}

/* Whether a copy on the deferred topic is yet to get its verdict. */
static bool is_copy_pending(const struct evidence *evidence, const struct sighting *verdict)
{
    const struct json *place = json_get(evidence->copy.record, "source");
    const struct json *answered = json_get(evidence->finished.record, "source");
    bool is_answered =
        text_equal(json_get_string(place, "topic"), json_get_string(answered, "topic")) &&
        json_integer(json_get(place, "partition"), -1) ==
            json_integer(json_get(answered, "partition"), -1) &&
        json_integer(json_get(place, "offset"), -1) ==
            json_integer(json_get(answered, "offset"), -1);
    return place && !is_answered && (!verdict->record || evidence->copy.time_ms > verdict->time_ms);
}

/* Whether a worker has put the run off since its last verdict, until a time that is still ahead. */
static bool is_delayed(const struct evidence *evidence, const struct sighting *verdict,
                       int64_t now_ms)
{
    const char *not_before = json_get_string(evidence->event.record, "not_before");
    int64_t due_ms;
    return not_before && clock_parse(not_before, &due_ms, NULL) && due_ms > now_ms &&
           (!verdict->record || evidence->event.time_ms > verdict->time_ms);
}

static void write_delay(const struct json *event, struct json *answer)
{
    json_put_string(answer, "state", "waiting");
    json_put_string(answer, "waits_for", "time");
    json_put_copies(answer, event, "not_before", "tenant", "unit_id", "source", NULL);
    json_put(answer, "last_event", json_copy(event));
}

static struct json *conclude_alone(const struct evidence *evidence, int64_t now_ms)
{
    static const char *const fields[] = {
        "run_id",        "state",           "status",     "reason",   "message",
        "waits_for",     "tenant",          "unit_id",    "attempt",  "worker",
        "source",        "received_at",     "started_at", "retry_at", "finished_at",
        "operation_key", "cancel_asked_at", "last_event", "result",   "not_before",
        "parent",        "elements",
    };
    struct json *answer = json_new_object();
    for (size_t i = 0; i < ARRAY_LENGTH(fields); i++)
        json_add(answer, fields[i], NULL);
    json_put_string(answer, "run_id", evidence->run_id);

    const struct sighting *verdict =
        current_result(evidence) ? &evidence->result : &evidence->finished;
    bool is_deferred = is_copy_pending(evidence, verdict);
    if (is_delayed(evidence, verdict, now_ms)) {
        write_delay(evidence->event.record, answer);
    } else if (verdict->record && !is_deferred &&
               !(evidence->live.record && evidence->live.time_ms > verdict->time_ms)) {
        write_verdict(evidence, verdict, answer);
    } else if (evidence->live.record) {
        copy_known(answer, evidence->live.record);
    } else {
        bool is_known = is_deferred || evidence->request.record || evidence->event.record;
        json_put_string(answer, "state", is_known ? "queued" : "unknown");
        JSON_FOR_EACH(field, evidence->wait.record)
            json_put(answer, json_key(field), json_copy(field));
        json_put(answer, "last_event", json_copy(evidence->event.record));
        copy_known(answer, is_deferred ? evidence->copy.record : evidence->request.record);
        AUTO_JSON struct json *audited =
            json_put_copies(json_new_object(), evidence->event.record, "source", "tenant",
                            "unit_id", "parent", NULL);
        copy_known(answer, audited);
    }
    json_put_string(answer, "operation_key", evidence_operation_key(evidence));
    json_put_string(answer, "cancel_asked_at",
                    json_get_string(evidence->cancellation.record, "time"));
    return answer;
}

struct json *evidence_conclude(const struct evidence *evidence, int64_t now_ms)
{
    const struct evidence *whole = evidence->whole;
    bool lacks_element = whole && whole->request.record && !evidence->request.record;
    if (!whole || lacks_element)
        return conclude_alone(evidence, now_ms);
    bool is_with_record =
        !evidence_has_own_trace(evidence) && evidence_last_seen(whole) != INT64_MIN;
    struct json *answer = conclude_alone(is_with_record ? whole : evidence, now_ms);
    const struct json *cancellation =
        evidence->cancellation.record ? evidence->cancellation.record : whole->cancellation.record;
    json_put_string(answer, "run_id", evidence->run_id);
    json_put_string(answer, "cancel_asked_at", json_get_string(cancellation, "time"));
    return answer;
}
