#include "producer/client/audit/run_counts.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/record/result.h"

#define STEPS_MAX 60

struct verdict {
    struct standing standing;
    int status;
    const char *unit, *reason; /* Both point into `words`. */
    struct json *details;      /* Only for an ambiguous verdict. */
};

/* A row of a table, or a step of the timeline. */
struct count {
    const char *name;
    int64_t total;
    int64_t by_status[RESULT_STATUS_COUNT];
};

static const char *intern(struct run_counts *counts, const char *word)
{
    if (word && !map_get(&counts->words, slice_of(word)))
        map_put(&counts->words, slice_of(word), string_copy(word));
    return word ? map_get(&counts->words, slice_of(word)) : NULL;
}

static void count_in(struct map *by_name, const char *name, int status)
{
    struct count *count = map_get(by_name, slice_of(name));
    if (!count) {
        map_put(by_name, slice_of(name), count = NEW(struct count));
        count->name = name;
    }
    count->total++;
    count->by_status[status]++;
}

/* What has run is never reported as rejected. */
static bool replaces(const struct verdict *one, const struct verdict *other)
{
    bool has_run = one->standing.attempt > 0;
    if (has_run != (other->standing.attempt > 0))
        return has_run;
    return result_supersedes(one->standing, other->standing);
}

static void take_verdict(struct run_counts *counts, const struct json *record)
{
    const char *status = json_get_string(record, "status");
    struct verdict verdict = { { record_time_ms(record),
                                 json_integer(json_get(record, "attempt"), 0),
                                 text_equal(status, "ambiguous") },
                               .status = status ? text_choice(status, result_status_names) : -1 };
    if (verdict.status < 0 || verdict.standing.time_ms < 0)
        return;

    AUTO_JSON struct json *identity =
        json_put_copies(json_new_object(), record, "source", "sent_ms", "request_digest", NULL);
    json_put_integer(identity, "element", record_element(record));
    struct digest digest = digest_of_json(identity);
    struct slice key = { digest.text, DIGEST_DIGITS / 2 };
    struct verdict *known = map_get(&counts->runs, key);
    if (!known)
        map_put(&counts->runs, key, known = NEW(struct verdict));
    else if (!replaces(&verdict, known))
        return;

    const char *kind = json_get_string(record, "kind");
    AUTO_FREE char *nameless = string_format("(%s)", kind ? kind : "undecodable");
    bool has_name = text_equal(kind, "unit") && record_unit_id(record);
    verdict.unit = intern(counts, has_name ? record_unit_id(record) : nameless);
    verdict.reason = intern(counts, json_get_string(record, "reason"));
    if (verdict.standing.is_ambiguous)
        verdict.details = json_put_copies(json_new_object(), record, "time", "run_id", "tenant",
                                          "operation_key", NULL);
    json_free(known->details);
    *known = verdict;
}

/* All are kept, as the last may turn out void: it lost to an earlier one. A void repeats the fields
 * of its resolution. */
static void take_resolution(struct run_counts *counts, const struct json *record, bool is_void)
{
    struct slice key = slice_of(json_get_string(record, "operation_key"));
    struct json *all = map_get(&counts->resolutions, key);
    if (!all)
        map_put(&counts->resolutions, key, all = json_new_object());
    AUTO_JSON struct json *resolution = json_put_copies(
        json_new_object(), record, "time", "resolution", "operator", "justification", NULL);
    struct digest name = digest_of_json(resolution);
    if (is_void)
        json_free(json_remove(all, name.text));
    else
        json_put(all, name.text, TAKE(resolution));
}

static const struct json *last_resolution(const struct run_counts *counts,
                                          const char *operation_key)
{
    const struct json *last = NULL;
    JSON_FOR_EACH(resolution, map_get(&counts->resolutions, slice_of(operation_key)))
        if (record_time_ms(resolution) >= record_time_ms(last))
            last = resolution;
    return last;
}

void run_counts_take(const struct audit_entry *entry, bool is_evidence, void *context)
{
    struct run_counts *counts = context;
    AUTO_JSON struct json *record = NULL;
    if (!is_evidence || json_parse_record(entry->bytes, &record, &(struct error){ 0 }) < 0)
        return;
    if (audit_entry_is(entry, "receipt_resolved") || audit_entry_is(entry, "resolution_void"))
        take_resolution(counts, record, audit_entry_is(entry, "resolution_void"));
    if (filter_admits(counts->filter, record))
        count_in(&counts->events, intern(counts, entry->event), 0);
    /* The status is judged at the end, or a verdict that was superseded would still count. */
    if (audit_entry_is(entry, "finished") && filter_admits_the_rest(counts->filter, record))
        take_verdict(counts, record);
}

static void verdict_free(void *verdict)
{
    json_free(((struct verdict *)verdict)->details);
    free(verdict);
}

static void resolutions_free(void *resolutions)
{
    json_free(resolutions);
}

void run_counts_done(struct run_counts *counts)
{
    map_clear(&counts->runs, verdict_free);
    map_clear(&counts->resolutions, resolutions_free);
    map_clear(&counts->events, free);
    map_clear(&counts->words, free);
}

struct sums {
    const struct run_counts *counts;
    int64_t first_ms, last_ms, step_ms;
    struct count all, steps[STEPS_MAX];
    struct map units, reasons;
    void **ambiguous; /* Verdicts. */
    size_t ambiguous_count;
};

static bool is_counted(const struct sums *sums, const struct verdict *verdict)
{
    return filter_admits_status(sums->counts->filter, result_status_names[verdict->status]);
}

static void widen_span(void *value, void *context)
{
    const struct verdict *verdict = value;
    struct sums *sums = context;
    if (is_counted(sums, verdict) && verdict->standing.time_ms < sums->first_ms)
        sums->first_ms = verdict->standing.time_ms;
    if (is_counted(sums, verdict) && verdict->standing.time_ms > sums->last_ms)
        sums->last_ms = verdict->standing.time_ms;
}

/* The shortest round step with which the span fits the timeline. */
static int64_t choose_step(int64_t first_ms, int64_t last_ms)
{
    static const int64_t seconds[] = { 1,   2,    5,    10,    30,    60,    120,   300,
                                       900, 1800, 3600, 10800, 21600, 43200, 86400, 604800 };
    int64_t step_ms = 0;
    for (size_t i = 0; step_ms == 0 || last_ms / step_ms - first_ms / step_ms >= STEPS_MAX; i++)
        step_ms = i < ARRAY_LENGTH(seconds) ? seconds[i] * MS_PER_SECOND : 2 * step_ms;
    return step_ms;
}

static void add_up(void *value, void *context)
{
    const struct verdict *verdict = value;
    struct sums *sums = context;
    if (!is_counted(sums, verdict))
        return;
    struct count *step =
        &sums->steps[verdict->standing.time_ms / sums->step_ms - sums->first_ms / sums->step_ms];
    step->total++;
    step->by_status[verdict->status]++;
    sums->all.total++;
    sums->all.by_status[verdict->status]++;
    count_in(&sums->units, verdict->unit, verdict->status);
    if (verdict->reason)
        count_in(&sums->reasons, verdict->reason, verdict->status);
    if (verdict->details)
        sums->ambiguous[sums->ambiguous_count++] = value;
}

static struct json *describe_count(const struct count *count, const char *key, const char *name)
{
    struct json *row = json_new_object();
    if (key)
        json_put_string(row, key, name);
    json_put_integer(row, "runs", count->total);
    for (size_t i = 0; i < RESULT_STATUS_COUNT; i++)
        json_put_integer(row, result_status_names[i], count->by_status[i]);
    return row;
}

static int by_total(const void *left, const void *right)
{
    const struct count *a = *(void *const *)left, *b = *(void *const *)right;
    return a->total != b->total ? (a->total < b->total ? 1 : -1) : strcmp(a->name, b->name);
}

static int by_time(const void *left, const void *right)
{
    const struct verdict *a = *(void *const *)left, *b = *(void *const *)right;
    return (a->standing.time_ms < b->standing.time_ms) -
           (a->standing.time_ms > b->standing.time_ms);
}

/* Sorts pointers, notes how many the list `key` has no room for, and gives the number of the rest.
 */
static size_t rank(void **all, size_t count, int (*compare)(const void *, const void *),
                   struct json *summary, const char *key)
{
    size_t kept = count < RUN_COUNTS_ROWS_MAX ? count : RUN_COUNTS_ROWS_MAX;
    qsort(all, count, sizeof *all, compare);
    json_put_integer(json_get(summary, "omitted"), key, (int64_t)(count - kept));
    return kept;
}

static void add_table(struct json *summary, const char *key, const char *name,
                      const struct map *counts_by_name)
{
    AUTO_FREE void **all = map_values(counts_by_name);
    struct json *rows = json_add(summary, key, json_new_array());
    size_t kept = rank(all, counts_by_name->count, by_total, summary, key);
    for (size_t i = 0; i < kept; i++) {
        const struct count *count = all[i];
        json_append(rows, describe_count(count, name, count->name));
    }
}

static void add_ambiguous(struct json *summary, struct sums *sums)
{
    struct json *rows = json_add(summary, "ambiguous", json_new_array());
    size_t kept = rank(sums->ambiguous, sums->ambiguous_count, by_time, summary, "ambiguous");
    for (size_t i = 0; i < kept; i++) {
        const struct verdict *verdict = sums->ambiguous[i];
        struct json *row = json_append(rows, json_copy(verdict->details));
        const char *key = json_get_string(row, "operation_key");
        json_put_string(row, "unit", verdict->unit);
        json_add(row, "resolved", json_copy(last_resolution(sums->counts, key)));
    }
}

static void add_timeline(struct json *summary, const struct sums *sums)
{
    struct json *timeline = json_add(summary, "timeline", json_new_object());
    json_put_integer(timeline, "step_ms", sums->step_ms);
    struct json *steps = json_add(timeline, "steps", json_new_array());
    int64_t first = sums->first_ms / sums->step_ms;
    for (int64_t at = first; at <= sums->last_ms / sums->step_ms && sums->all.total > 0; at++)
        json_append(steps, describe_count(&sums->steps[at - first], "time",
                                          clock_format(at * sums->step_ms).text));
}

static void add_event(void *value, void *events)
{
    const struct count *count = value;
    json_add(events, count->name, json_new_integer(count->total));
}

struct json *run_counts_describe(const struct run_counts *counts)
{
    AUTO_FREE void **ambiguous = memory_zeroed(counts->runs.count, sizeof *ambiguous);
    struct sums sums = { counts, .first_ms = INT64_MAX, .ambiguous = ambiguous };
    map_visit(&counts->runs, widen_span, &sums);
    sums.step_ms = choose_step(sums.first_ms, sums.last_ms);
    map_visit(&counts->runs, add_up, &sums);

    struct json *summary = json_new_object();
    json_put_integer(summary, "runs", sums.all.total);
    json_add(summary, "statuses", describe_count(&sums.all, NULL, NULL));
    json_add(summary, "omitted", json_new_object());
    add_timeline(summary, &sums);
    add_table(summary, "units", "unit", &sums.units);
    add_table(summary, "reasons", "reason", &sums.reasons);
    add_ambiguous(summary, &sums);
    map_visit(&counts->events, add_event, json_add(summary, "events", json_new_object()));

    map_clear(&sums.units, free);
    map_clear(&sums.reasons, free);
    return summary;
}
