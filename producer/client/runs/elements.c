#include "producer/client/runs/elements.h"

#include <stdlib.h>
#include <string.h>

#include "producer/client/audit/filter.h"
#include "shared/base/text.h"
#include "shared/policy/bound_record.h"
#include "shared/record/parent.h"
#include "shared/record/presence.h"
#include "shared/record/run_id.h"

struct element {
    char *run_id;
    struct evidence evidence;
};

void elements_done(struct elements *elements)
{
    for (size_t i = 0; elements->by_index && i < ELEMENTS_MAX; i++) {
        AUTO_FREE struct element *element = elements->by_index[i];
        if (!element)
            continue;
        evidence_done(&element->evidence);
        free(element->run_id);
    }
    free(TAKE(elements->by_index));
}

struct evidence *elements_find(const struct elements *elements, size_t index)
{
    struct element *element = elements->by_index ? elements->by_index[index] : NULL;
    return element ? &element->evidence : NULL;
}

/* `index` is below ELEMENTS_MAX. */
static struct evidence *find_or_add(struct elements *elements, size_t index)
{
    if (!elements->by_index)
        elements->by_index = memory_zeroed(ELEMENTS_MAX, sizeof(struct element *));
    if (!elements->by_index[index]) {
        struct element *element = elements->by_index[index] = NEW(struct element);
        element->run_id = element_name(elements->whole->run_id, index);
        element->evidence = evidence_new(element->run_id, elements->whole->tenant);
    }
    return elements_find(elements, index);
}

static void note_count(struct elements *elements, size_t count, int64_t time_ms)
{
    if (elements->count > 0 && time_ms < elements->counted_ms)
        return;
    elements->count = count;
    elements->counted_ms = time_ms;
}

static bool is_of_our_tenant(const struct elements *elements, const struct json *record)
{
    const char *wanted = elements->whole->tenant, *tenant = json_get_string(record, "tenant");
    return !wanted || !tenant || text_equal(tenant, wanted);
}

void elements_take_audit(struct elements *elements, const struct kafka_record *record)
{
    const char *quoted_id = elements->whole->quoted_id;
    AUTO_JSON struct json *event = NULL;
    if (record->value.size == 0 ||
        !memmem(record->value.data, record->value.size, quoted_id, strlen(quoted_id)) ||
        json_parse_record(record->value, &event, &(struct error){ 0 }) < 0 ||
        !text_equal(record_parent_id(event), elements->whole->run_id) ||
        !is_of_our_tenant(elements, event))
        return;
    const struct parent parent = parent_from_json(event);
    note_count(elements, parent.count, record->timestamp_ms);
    /* There may be thousands of elements, so only what their answers need is kept. */
    struct json *brief =
        json_put_copies(json_new_object(), event, "event", "time", "status", "reason", "attempt",
                        "tenant", "unit_id", "source", "operation_key", "not_before", NULL);
    evidence_offer_event(find_or_add(elements, parent.index), brief, record->timestamp_ms);
}

void elements_take_request(struct elements *elements, const struct kafka_record *record)
{
    const struct evidence *whole = elements->whole;
    if (!whole->binding || !whole->request.record || elements->count > 0)
        return;
    AUTO_FREE char *run_id = run_id_of(record, true);
    DONE(bound_record_done) struct bound_record opened = { 0 };
    if (text_equal(run_id, whole->run_id) &&
        bound_record_open(whole->binding, record, &opened, &(struct error){ 0 }) == 0 &&
        opened.elements)
        note_count(elements, opened.count, INT64_MIN);
}

void elements_take_copy(struct elements *elements, const struct kafka_record *record)
{
    const struct parent parent = parent_from_trailer(record);
    if (!parent_is_set(&parent) || parent.count > ELEMENTS_MAX ||
        !text_equal(parent.run_id, elements->whole->run_id))
        return;
    struct evidence *evidence = find_or_add(elements, parent.index);
    evidence->topic = elements->whole->topic;
    evidence_take_copy(record, evidence);
}

/* Gives -1 unless `run_id` is that of one of the elements. */
static int64_t find_index(const struct elements *elements, const char *run_id)
{
    const char *colon = run_id ? strrchr(run_id, ':') : NULL;
    int64_t index;
    if (!colon || !text_to_integer(colon + 1, &index) || index < 0 || index >= ELEMENTS_MAX)
        return -1;
    AUTO_FREE char *name = element_name(elements->whole->run_id, (size_t)index);
    return text_equal(name, run_id) ? index : -1;
}

void elements_take_live(struct elements *elements, struct slice list)
{
    AUTO_JSON struct json *shown = NULL;
    if (json_parse_data(list, &shown, &(struct error){ 0 }) < 0 ||
        !text_equal(json_get_string(shown, "schema"), PRESENCE_SCHEMA))
        return;
    JSON_FOR_EACH(run, json_get(shown, "runs")) {
        int64_t index = find_index(elements, json_get_string(run, "run_id"));
        if (index < 0 || !is_of_our_tenant(elements, run))
            continue;
        evidence_offer_live(find_or_add(elements, (size_t)index), shown, run);
        if (elements->count == 0 && record_parent_id(run))
            note_count(elements, parent_from_json(run).count, INT64_MIN);
    }
}

/* Nothing older can change the element's answer. Events other than verdicts do not count, as an
 * operator's may come long after the verdict. */
static int64_t settled_at(const struct evidence *evidence)
{
    const struct sighting *all[] = { &evidence->live, &evidence->copy, &evidence->finished };
    int64_t time_ms = INT64_MIN;
    for (size_t i = 0; i < ARRAY_LENGTH(all); i++)
        if (all[i]->record && all[i]->time_ms > time_ms)
            time_ms = all[i]->time_ms;
    return time_ms;
}

int64_t elements_seen_since(const struct elements *elements)
{
    int64_t since_ms = INT64_MAX;
    for (size_t i = 0; i < elements->count; i++) {
        const struct evidence *evidence = elements_find(elements, i);
        int64_t seen_ms = evidence ? settled_at(evidence) : INT64_MIN;
        since_ms = seen_ms < since_ms ? seen_ms : since_ms;
    }
    return since_ms;
}

/* Adding up. */

struct sum {
    struct json *by_status, *unfinished, *unsuccessful;
    struct json *foremost; /* The answer of the element that says most about the whole. */
    char *finished_at;     /* Of the last. */
};

static void sum_done(struct sum *sum)
{
    json_free(sum->foremost);
    free(sum->finished_at);
}

/* A record is as far as its busiest element, and ends as its worst. */
static const char *const ranked_words[] = {
    "succeeded", "cancelled", "rejected", "timed_out", "failed",   "ambiguous", "unknown",
    "queued",    "waiting",   "retrying", "finishing", "starting", "running",   NULL,
};

/* Ranks the status of an element that has finished, and else its state. */
static int rank_of(const struct json *answer)
{
    const char *status = json_get_string(answer, "status");
    const char *word = status ? status : json_get_string(answer, "state");
    int rank = word ? text_choice(word, ranked_words) : -1;
    return rank < 0 ? text_choice("unknown", ranked_words) : rank;
}

/* Owns `answer`. */
static void add_up(struct sum *sum, const char *parent_id, size_t index, struct json *answer)
{
    const char *word = ranked_words[rank_of(answer)];
    const char *finished_at = json_get_string(answer, "finished_at");
    json_put_integer(sum->by_status, word, json_integer(json_get(sum->by_status, word), 0) + 1);
    if (finished_at && (!sum->finished_at || strcmp(finished_at, sum->finished_at) > 0)) {
        free(sum->finished_at);
        sum->finished_at = string_copy(finished_at);
    }
    if (!text_equal(word, "succeeded")) {
        bool is_finished = text_equal(json_get_string(answer, "state"), "finished");
        struct json *row =
            json_append(is_finished ? sum->unsuccessful : sum->unfinished, json_new_object());
        AUTO_FREE char *run_id = element_name(parent_id, index);
        json_put_string(row, "run_id", run_id);
        json_put_integer(row, "index", (int64_t)index);
        json_put_copies(row, answer, "state", "status", "reason", "waits_for", NULL);
    }
    bool is_foremost = !sum->foremost || rank_of(answer) > rank_of(sum->foremost);
    json_free(is_foremost ? sum->foremost : answer);
    if (is_foremost)
        sum->foremost = answer;
}

/* An element that no worker lists is where its record is, and waits for what that waits for. The
 * same holds once the whole record has been sent again. */
static struct json *conclude_one(const struct evidence *evidence, const struct evidence *whole,
                                 const struct json *of_whole, int64_t now_ms)
{
    bool is_sent_again = evidence && whole->copy.record && !evidence->live.record &&
                         whole->copy.time_ms > evidence_last_seen(evidence);
    if (evidence && evidence_has_own_trace(evidence) && !is_sent_again) {
        AUTO_JSON struct json *own = evidence_conclude(evidence, now_ms);
        if (!text_equal(json_get_string(own, "state"), "queued") || evidence->copy.record)
            return TAKE(own);
    }
    static const char *const lasting[] = { "finished", "waiting", "retrying", NULL };
    struct json *answer = json_copy(of_whole);
    const char *state = json_get_string(answer, "state");
    if (!state || text_choice(state, lasting) < 0)
        json_put_string(answer, "state", "queued");
    return answer;
}

/* A verdict of the whole record, such as a rejection, counts unless elements have run since. */
static bool has_run_since_verdict(const struct elements *elements)
{
    const struct evidence *whole = elements->whole;
    int64_t verdict_ms = whole->finished.record ? whole->finished.time_ms : whole->result.time_ms;
    for (size_t i = 0; i < elements->count; i++)
        if (elements_find(elements, i) &&
            evidence_last_seen(elements_find(elements, i)) > verdict_ms)
            return true;
    return false;
}

void elements_conclude(const struct elements *elements, int64_t now_ms, struct json *answer)
{
    if (elements->count == 0)
        return;
    if (json_get_string(answer, "status") && has_run_since_verdict(elements)) {
        json_put_copies(answer, NULL, "status", "reason", "message", "finished_at", "result", NULL);
        json_put_string(answer, "state", "queued");
    }
    struct json *described = json_new_object();
    json_put_integer(described, "count", (int64_t)elements->count);
    DONE(sum_done)
    struct sum sum = { .by_status = json_add(described, "by_status", json_new_object()) };
    sum.unfinished = json_add(described, "unfinished", json_new_array());
    sum.unsuccessful = json_add(described, "unsuccessful", json_new_array());
    for (size_t i = 0; i < elements->count; i++)
        add_up(&sum, elements->whole->run_id, i,
               conclude_one(elements_find(elements, i), elements->whole, answer, now_ms));

    json_put_copies(answer, sum.foremost, "state", "status", "reason", "waits_for", "message",
                    NULL);
    static const char *const shared[] = { "tenant", "unit_id", "source" };
    for (size_t i = 0; i < ARRAY_LENGTH(shared); i++)
        if (!json_is_set(json_get(answer, shared[i])))
            json_put_copies(answer, sum.foremost, shared[i], NULL);
    json_put_string(answer, "finished_at", json_first(sum.unfinished) ? NULL : sum.finished_at);
    json_put(answer, "elements", described);
}
