#include "producer/client/audit/starts.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/clock.h"
#include "shared/base/text.h"

#define NAME_DIGITS 16

struct name {
    char text[NAME_DIGITS + 1];
};

/* What is known of one claim. Its `started` record may come after the one that takes it back. */
struct start {
    struct name claim, worker;
    bool names_claim; /* If its record does not, only a verdict shows that it was not taken back. */
    bool is_taken_back, has_verdict, is_idempotent;
    int64_t attempt, time_ms, lifetime_ms;
    char *place; /* JSON: the first fields of a finding. NULL until its record has come. */
};

struct operation {
    struct digest key;
    struct start *starts;
    size_t count;
    int64_t permits;
    struct json *reruns; /* The starts whose outcomes operators have had run again. */
};

static struct name name_of(const char *text)
{
    struct name name = { "" };
    memcpy(name.text, digest_of(slice_of(text)).text, NAME_DIGITS);
    return name;
}

static struct start *start_named(struct operation *operation, const char *claim)
{
    struct name name = name_of(claim);
    for (size_t i = 0; i < operation->count; i++)
        if (text_equal(operation->starts[i].claim.text, name.text))
            return &operation->starts[i];
    operation->starts =
        memory_resize(operation->starts, operation->count + 1, sizeof(struct start));
    operation->starts[operation->count] = (struct start){ .claim = name };
    return &operation->starts[operation->count++];
}

static void take_start(struct operation *operation, const struct json *record)
{
    JSON_FOR_EACH(lapsed, json_get(record, "lapsed_claims"))
        start_named(operation, json_string(lapsed))->is_taken_back = true;

    const char *claim = json_get_string(record, "claim");
    AUTO_JSON struct json *moment =
        json_put_copies(json_new_object(), record, "worker", "time", NULL);
    AUTO_FREE char *stand_in = json_print(moment, JSON_COMPACT);
    struct start *start = start_named(operation, claim ? claim : stand_in);
    if (start->place)
        return;
    AUTO_JSON struct json *place = json_new_object();
    json_put_string(place, "finding", "started_twice");
    json_put_copies(place, json_get(record, "source"), "topic", "partition", "offset", NULL);
    start->place = json_print(json_put_copies(place, record, "run_id", NULL), JSON_COMPACT);
    start->worker = name_of(json_get_string(record, "worker"));
    start->names_claim = claim != NULL;
    start->is_idempotent = json_is_true(json_get(record, "idempotent"));
    start->attempt = json_integer(json_get(record, "attempt"), 0);
    start->time_ms = record_time_ms(record);
    start->lifetime_ms = (int32_t)json_integer(json_get(record, "receipt_days"), 0) * MS_PER_DAY;
}

/* A worker's own records come in order, so a verdict belongs to its last start. */
static void take_verdict(struct operation *operation, const struct json *record)
{
    struct name worker = name_of(json_get_string(record, "worker"));
    for (size_t i = operation->count; i-- > 0;) {
        struct start *start = &operation->starts[i];
        if (text_equal(start->worker.text, worker.text) &&
            start->attempt == json_integer(json_get(record, "attempt"), -1)) {
            start->has_verdict = true;
            return;
        }
    }
}

static void take_rerun(struct operation *operation, const struct json *record)
{
    if (!operation->reruns)
        operation->reruns = json_new_array();
    json_append(operation->reruns, json_copy(json_get(record, "starts")));
}

static bool shows_a_run(const struct audit_entry *entry, const struct json *record)
{
    return audit_entry_is(entry, "retrying") ||
           (text_equal(json_string(json_at(record, "/receipt/state")), "completed") &&
            !json_is_true(json_at(record, "/receipt/replayed")));
}

void starts_take(struct starts *starts, const struct audit_entry *entry)
{
    static const char *const wanted[] = { "started",          "released",
                                          "finished",         "retrying",
                                          "receipt_resolved", "resolution_void",
                                          "rerun_requested",  NULL };
    AUTO_JSON struct json *record = NULL;
    struct digest key;
    if (text_choice(entry->event, wanted) < 0 ||
        json_parse_record(entry->bytes, &record, &(struct error){ 0 }) < 0 ||
        !digest_parse(json_get_string(record, "operation_key"), &key))
        return;
    struct operation *operation = map_get(&starts->by_operation, slice_of(key.text));
    if (!operation) {
        map_put(&starts->by_operation, slice_of(key.text), operation = NEW(struct operation));
        operation->key = key;
    }

    if (audit_entry_is(entry, "started"))
        take_start(operation, record);
    else if (audit_entry_is(entry, "released") && json_get_string(record, "claim"))
        start_named(operation, json_get_string(record, "claim"))->is_taken_back = true;
    else if (audit_entry_is(entry, "rerun_requested"))
        take_rerun(operation, record);
    else if (text_equal(json_get_string(record, "resolution"), "permit"))
        operation->permits += audit_entry_is(entry, "receipt_resolved") ? 1 : -1;
    else if (shows_a_run(entry, record))
        take_verdict(operation, record);
}

static void operation_free(void *value)
{
    struct operation *operation = value;
    for (size_t i = 0; i < operation->count; i++)
        free(operation->starts[i].place);
    json_free(operation->reruns);
    free(operation->starts);
    free(operation);
}

void starts_done(struct starts *starts)
{
    map_clear(&starts->by_operation, operation_free);
}

static int compare_times(const void *a, const void *b)
{
    int64_t first = ((const struct start *)a)->time_ms, second = ((const struct start *)b)->time_ms;
    return (first > second) - (first < second);
}

/* A record that names no claim does not tell whether its unit is idempotent either. But its receipt
 * has allowed a higher attempt. */
static bool is_explained(const struct start *start, const struct start *last)
{
    return start->is_idempotent || (!start->names_claim && start->attempt > last->attempt) ||
           (last->lifetime_ms > 0 && start->time_ms > last->time_ms + last->lifetime_ms);
}

/* However often an outcome was run again, that allows only the one start that follows it. */
static bool is_rerun(const struct operation *operation, const struct start *start,
                     const struct start *last)
{
    JSON_FOR_EACH(starts, operation->reruns)
        if (json_integer(starts, -1) == last->attempt && start->attempt == last->attempt + 1)
            return true;
    return false;
}

static void report(const struct operation *operation, const struct start *start,
                   const struct start *last, struct json *findings)
{
    struct json *finding = NULL;
    json_parse(slice_of(start->place), &finding, &(struct error){ 0 });
    AUTO_FREE char *message = string_format(
        "its operation had started at %s, and nothing allowed this start at %s; check its effect",
        clock_format(last->time_ms).text, clock_format(start->time_ms).text);
    json_put_string(finding, "message", message);
    json_put_string(finding, "operation_key", operation->key.text);
    json_append(findings, finding);
}

static void find_repeats_of(void *value, void *findings)
{
    struct operation *operation = value;
    if (operation->count < 2)
        return;
    qsort(operation->starts, operation->count, sizeof(struct start), compare_times);
    bool needs_verdicts = false;
    for (size_t i = 0; i < operation->count; i++)
        needs_verdicts |= operation->starts[i].place && !operation->starts[i].names_claim;

    const struct start *last = NULL;
    int64_t permits = operation->permits;
    for (const struct start *start = operation->starts;
         start < operation->starts + operation->count; start++) {
        if (!start->place || start->is_taken_back || (needs_verdicts && !start->has_verdict))
            continue;
        if (last && !is_explained(start, last) && !is_rerun(operation, start, last) &&
            permits-- <= 0)
            report(operation, start, last, findings);
        last = start;
    }
}

struct json *starts_find_repeats(const struct starts *starts)
{
    struct json *findings = json_new_array();
    map_visit(&starts->by_operation, find_repeats_of, findings);
    return findings;
}
