#include "shared/store/receipt/history.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/record/parent.h"
#include "shared/record/result.h"
#include "shared/store/receipt/resolution.h"

enum kind {
    STARTED,
    RELEASED,
    COMPLETED,
    DOUBTED,
    RESOLVED,
    VOIDED
};

struct event {
    enum kind kind;
    bool is_first_hand; /* Not a replay. */
    bool is_success;
    int64_t attempt;
    int64_t time_ms;
    struct token claim;  /* Of a start or a release. */
    bool names_claim;    /* If not, `claim` stands for its worker. */
    struct json *lapsed; /* Of a start: the earlier claims that it found not started. */
    char *text;          /* From its "event" on, so that a repeat in another chain is the same. */
};

struct history {
    struct digest operation_key;
    int64_t expires_ms;
    struct event *events;
    size_t count;
};

static bool classify(const struct audit_entry *entry, const struct json *record,
                     struct event *event)
{
    const char *state = json_string(json_at(record, "/receipt/state"));
    *event = (struct event){
        .is_first_hand = !json_is_true(json_at(record, "/receipt/replayed")),
        .is_success = text_equal(json_get_string(record, "status"), "succeeded"),
        .attempt =
            json_integer(json_get(record, "attempt"), json_integer(json_get(record, "starts"), 0)),
        .time_ms = record_time_ms(record),
    };
    if (audit_entry_is(entry, "started") || audit_entry_is(entry, "released"))
        event->kind = audit_entry_is(entry, "started") ? STARTED : RELEASED;
    else if (audit_entry_is(entry, "finished") && state)
        event->kind = text_equal(state, "completed") ? COMPLETED : DOUBTED;
    else if (audit_entry_is(entry, "retrying"))
        event->kind = DOUBTED;
    else if (audit_entry_is(entry, "receipt_resolved") || audit_entry_is(entry, "resolution_void"))
        event->kind = audit_entry_is(entry, "receipt_resolved") ? RESOLVED : VOIDED;
    else
        return false;

    const char *claim = json_get_string(record, "claim");
    event->names_claim = claim != NULL;
    snprintf(event->claim.text, sizeof event->claim.text, "%.32s",
             claim ? claim : digest_of(slice_of(json_get_string(record, "worker"))).text);
    return true;
}

/* Of the replays of one outcome, a single one says all that there is to say. */
static bool is_known(const struct history *history, const struct event *event)
{
    for (const struct event *old = history->events; old < history->events + history->count; old++)
        if (text_equal(old->text, event->text) ||
            (!event->is_first_hand && old->kind == event->kind && old->attempt == event->attempt &&
             old->is_success == event->is_success && old->time_ms >= event->time_ms))
            return true;
    return false;
}

void histories_take(const struct audit_entry *entry, bool is_evidence, void *context)
{
    struct histories *histories = context;
    AUTO_JSON struct json *record = NULL;
    struct event event;
    struct digest key;
    histories->unproven_resolutions += !is_evidence && audit_entry_is(entry, "receipt_resolved");
    if (!(is_evidence || audit_entry_is(entry, "started")) ||
        json_parse_record(entry->bytes, &record, &(struct error){ 0 }) < 0 ||
        !digest_parse(json_get_string(record, "operation_key"), &key) ||
        !classify(entry, record, &event))
        return;
    int64_t lifetime_ms = (int32_t)json_integer(json_get(record, "receipt_days"), 0) * MS_PER_DAY;
    int64_t expires_ms =
        event.time_ms +
        (lifetime_ms > histories->lifetime_ms ? lifetime_ms : histories->lifetime_ms);
    if (expires_ms < histories->now_ms)
        return;
    histories->unproven_starts += !is_evidence;

    static const char *const needless[] = { "schema",         "chain",       "seq",
                                            "prev",           "labels",      "policy_digest",
                                            "request_digest", "input_digest" };
    for (size_t i = 0; i < ARRAY_LENGTH(needless); i++)
        json_free(json_remove(record, needless[i]));
    json_free(json_remove(json_get(record, "content"), "input"));
    json_free(json_remove(json_get(record, "content"), "program"));
    AUTO_FREE char *text = event.text = json_print(record, JSON_COMPACT);

    struct history *history = map_get(&histories->by_operation, slice_of(key.text));
    if (!history)
        map_put(&histories->by_operation, slice_of(key.text), history = NEW(struct history));
    history->operation_key = key;
    if (expires_ms > history->expires_ms)
        history->expires_ms = expires_ms;
    if (history->count > 0 && is_known(history, &event))
        return;
    history->events = memory_resize(history->events, history->count + 1, sizeof event);
    event.text = string_copy(text);
    event.lapsed = is_evidence ? json_remove(record, "lapsed_claims") : NULL;
    history->events[history->count++] = event;
}

static void history_free(void *value)
{
    struct history *history = value;
    for (size_t i = 0; i < history->count; i++) {
        free(history->events[i].text);
        json_free(history->events[i].lapsed);
    }
    free(history->events);
    free(history);
}

void histories_done(struct histories *histories)
{
    map_clear(&histories->by_operation, history_free);
}

#define FOR_EACH_EVENT(each, history)                                                              \
    for (const struct event *each = (history)->events;                                             \
         each < (history)->events + (history)->count; each++)

static bool is_same_claim(const struct event *a, const struct event *b)
{
    return a->attempt == b->attempt && text_equal(a->claim.text, b->claim.text);
}

/* Reading may have begun between a start and its release, which must not take back a later start.
 */
static bool follows_a_start(const struct history *history, const struct event *release)
{
    FOR_EACH_EVENT(other, history)
        if (other->kind == STARTED && is_same_claim(other, release) &&
            other->time_ms <= release->time_ms)
            return true;
    return false;
}

/* A start is taken back by its release, or by a later claim that found it lapsed. */
static bool start_stands(const struct history *history, const struct event *start)
{
    int balance = 0;
    FOR_EACH_EVENT(other, history) {
        JSON_FOR_EACH(claim, other->lapsed)
            if (text_equal(json_string(claim), start->claim.text))
                return false;
        if (is_same_claim(other, start))
            balance += (other->kind == STARTED) -
                       (other->kind == RELEASED && follows_a_start(history, other));
    }
    return balance > 0;
}

/* A void takes back the resolution of its very time. */
static bool stands(const struct history *history, const struct event *event)
{
    FOR_EACH_EVENT(other, history)
        if (event->kind == RESOLVED && other->kind == VOIDED && other->time_ms == event->time_ms)
            return false;
    return event->kind != STARTED || start_stands(history, event);
}

/* The event of that kind with the highest attempt. Among those a success goes first, as it is
 * final, then one at first hand, then the latest. */
static const struct event *last_of(const struct history *history, enum kind kind)
{
    const struct event *best = NULL;
    FOR_EACH_EVENT(event, history) {
        if (event->kind != kind || !stands(history, event))
            continue;
        int64_t order = best ? event->attempt - best->attempt : 1;
        order = order ? order : event->is_success - best->is_success;
        order = order ? order : event->is_first_hand - best->is_first_hand;
        order = order ? order : event->time_ms - best->time_ms;
        best = order > 0 ? event : best;
    }
    return best;
}

static struct json *record_of(const struct event *event)
{
    struct json *record = NULL;
    if (event)
        json_parse_record(slice_of(event->text), &record, &(struct error){ 0 });
    return record;
}

static void mark_rebuilt(struct json *result, bool lacks_output)
{
    struct json *receipt = json_put(result, "receipt", json_new_object());
    json_put_string(receipt, "origin", "audit");
    json_put_boolean(receipt, "output_lost", lacks_output);
    json_put_string(result, "message",
                    lacks_output
                        ? "this result was rebuilt from the audit trail, which has only the "
                          "digest of its output"
                        : "this result was rebuilt from the audit trail");
}

static struct json *result_of_verdict(const struct json *verdict)
{
    struct json *result = result_new();
    json_put_copies(result, verdict, "run_id", "tenant", "status", "reason", "exit_code", "signal",
                    "unit", "usage", "queued_ms", "attempt", "worker", NULL);
    if (json_at(verdict, "/receipt/first_run_id"))
        json_put(result, "run_id", json_copy(json_at(verdict, "/receipt/first_run_id")));
    json_put_string(result, "received_at", json_get_string(verdict, "time"));
    json_put_string(result, "finished_at", json_get_string(verdict, "time"));

    static const char *const streams[] = { "stdout", "stderr" };
    for (size_t i = 0; i < ARRAY_LENGTH(streams); i++) {
        AUTO_FREE char *flag = string_format("%s_truncated", streams[i]);
        const char *text = json_get_string(json_get(verdict, "content"), streams[i]);
        bool is_cut = !text;
        JSON_FOR_EACH(name, json_at(verdict, "/content/incomplete"))
            is_cut |= text_equal(json_string(name), streams[i]);
        if (text)
            json_put(result, streams[i],
                     json_copy(json_get(json_get(verdict, "content"), streams[i])));
        json_put_boolean(result, flag, is_cut);
    }
    const struct json *output =
        json_put(result, "output", json_copy(json_at(verdict, "/content/output")));
    mark_rebuilt(result,
                 !json_is_set(output) && (json_get_string(verdict, "output_digest") ||
                                          json_is_true(json_at(verdict, "/receipt/output_lost"))));
    return result;
}

static struct json *result_of_resolution(struct json *decision)
{
    AUTO_JSON struct json *empty = json_new_object();
    const char *digest = json_get_string(decision, "output_digest");
    const struct resolution resolution = {
        json_get_string(decision, "resolution"),
        digest ? empty : NULL,
        json_get_string(decision, "justification"),
    };
    json_put_string(decision, "updated_at", json_get_string(decision, "time"));
    struct json *result = resolution_result(&resolution, decision);
    json_put_string(result, "finished_at", json_get_string(decision, "time"));
    if (digest && !text_equal(digest, digest_of_json(empty).text)) {
        json_put(result, "output", NULL);
        mark_rebuilt(result, true);
    }
    return result;
}

static struct json *describe(const struct event *event, int64_t starts, int64_t updated_ms)
{
    AUTO_JSON struct json *record = record_of(event);
    struct json *receipt = json_new_object();
    static const char *const copied[] = { "operation_key", "request_hash", "run_id" };
    for (size_t i = 0; i < ARRAY_LENGTH(copied); i++)
        json_put_string(receipt, copied[i], json_get_string(record, copied[i]));
    json_put_string(receipt, "state", "ambiguous");
    json_put_integer(receipt, "starts", starts);
    json_put_integer(receipt, "updated_ms", updated_ms);
    struct json *about = json_add(receipt, "about", json_new_object());
    json_put_copies(about, record, "tenant", "kind", "unit_id", "unit", "worker", "source", NULL);
    const struct parent parent = parent_from_json(record);
    parent_describe(&parent, about);
    json_add(about, "timestamp_ms", json_copy(json_get(record, "sent_ms")));
    return receipt;
}

/* Clocks differ, so attempts decide where they can. Where times must, a doubt never ends in a
 * permit. */
static bool overrules(const struct event *resolved, const struct json *decision,
                      const struct history *history, const struct event *completed)
{
    FOR_EACH_EVENT(event, history)
        if (event->kind == STARTED && stands(history, event) &&
            (event->attempt > resolved->attempt || event->time_ms > resolved->time_ms))
            return false;
    if (!completed || completed->attempt < resolved->attempt)
        return true;
    if (!text_equal(json_get_string(decision, "resolution"), "permit"))
        return true;
    return !completed->is_success &&
           text_equal(json_get_string(decision, "previous_state"), "completed");
}

/* The owner of the only start of that attempt knows whether it has begun. Of several, none does. */
static void add_owner(const struct history *history, int64_t attempt, struct json *receipt)
{
    const struct event *start = NULL;
    size_t count = 0;
    bool has_ended = false;
    FOR_EACH_EVENT(event, history) {
        has_ended |= event->kind == DOUBTED && event->attempt == attempt;
        if (event->kind == STARTED && event->attempt == attempt && stands(history, event)) {
            start = event;
            count++;
        }
    }
    if (count == 1 && start->names_claim)
        json_put_string(receipt, "claim", start->claim.text);
    json_put_boolean(receipt, "may_be_running", !has_ended);
}

/* Gives NULL if the operation never started. */
static struct json *conclude(const struct history *history)
{
    const struct event *completed = last_of(history, COMPLETED);
    const struct event *resolved = last_of(history, RESOLVED);
    const struct event *witnesses[] = { last_of(history, STARTED), completed,
                                        last_of(history, DOUBTED), resolved };
    const struct event *latest = NULL;
    int64_t updated_ms = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(witnesses); i++) {
        if (witnesses[i] && (!latest || witnesses[i]->attempt > latest->attempt))
            latest = witnesses[i];
        if (witnesses[i] && witnesses[i]->time_ms > updated_ms)
            updated_ms = witnesses[i]->time_ms;
    }
    if (!latest)
        return NULL;

    int64_t starts = latest->attempt > 0 ? latest->attempt : 1;
    AUTO_JSON struct json *decision = record_of(resolved);
    bool is_overruled = resolved && resolved->attempt >= starts &&
                        overrules(resolved, decision, history, completed);
    bool is_completed = !is_overruled && completed && completed->attempt >= starts;
    struct json *receipt =
        describe(is_completed && completed->is_first_hand ? completed : latest, starts, updated_ms);
    json_put_integer(receipt, "expires_ms", history->expires_ms);
    if (is_overruled && text_equal(json_get_string(decision, "resolution"), "permit")) {
        json_put_string(receipt, "state", "permitted");
        json_put_boolean(receipt, "overrules",
                         text_equal(json_get_string(decision, "previous_state"), "completed"));
    } else if (is_overruled) {
        json_put_string(receipt, "state", "completed");
        json_put_boolean(receipt, "overrules", true);
        json_add(receipt, "result", result_of_resolution(decision));
    } else if (is_completed) {
        AUTO_JSON struct json *verdict = record_of(completed);
        json_put_string(receipt, "state", "completed");
        json_add(receipt, "result", result_of_verdict(verdict));
        json_put_copies(receipt, verdict, "result_digest", "workspace", NULL);
        json_put_integer(receipt, "finished_ms", completed->time_ms);
    } else {
        add_owner(history, starts, receipt);
    }
    return receipt;
}

/* An operator's decision waits for all that the trail says, as a late owner may overrule it. */
static bool has_ended(const struct history *history, const struct json *receipt)
{
    return json_get(receipt, "finished_ms") && !last_of(history, RESOLVED);
}

struct json *histories_conclude(struct histories *histories, bool only_ended)
{
    struct json *receipts = json_new_array();
    MAP_FOR_EACH(history, &histories->by_operation, struct history) {
        AUTO_JSON struct json *receipt = conclude(history);
        if (only_ended && !has_ended(history, receipt))
            continue;
        if (receipt)
            json_append(receipts, TAKE(receipt));
        history_free(map_remove(&histories->by_operation, slice_of(history->operation_key.text)));
    }
    return receipts;
}
