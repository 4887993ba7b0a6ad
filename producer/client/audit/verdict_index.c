#include "producer/client/audit/verdict_index.h"

#include <inttypes.h>
#include <stdlib.h>

#include "producer/client/audit/filter.h"
#include "shared/base/text.h"
#include "shared/policy/bound_record.h"
#include "shared/record/parent.h"
#include "shared/record/result.h"
#include "shared/record/run_id.h"

/* The values in `by_source` and `digests`. Only their addresses matter. */
static char audited, answered, has_elements;

/* What the latest verdict of an element says of its record. A new policy may change the count. */
struct audited_parent {
    int64_t count, time_ms;
};

static struct slice key_of(const struct digest *digest)
{
    return (struct slice){ digest->text, DIGEST_DIGITS / 2 };
}

/* An `element` of -1 stands for the whole record, here and below. */
static struct digest name_with(struct digest record, int64_t element)
{
    return element < 0 ? record : request_name(record.text, 0, element, NULL);
}

static struct digest name_at(const struct kafka_record *record, int64_t element, const char *more)
{
    return name_with(request_name(record->topic, record->partition, record->offset, more), element);
}

static struct digest name_of_record(const struct json *event, const char *more)
{
    return request_name(json_string(json_at(event, "/source/topic")),
                        json_integer(json_at(event, "/source/partition"), -1),
                        json_integer(json_at(event, "/source/offset"), -1), more);
}

static struct digest name_of_source(const struct json *event, const char *more)
{
    return name_with(name_of_record(event, more), record_element(event));
}

static void add_finding(struct json *findings, const char *name, const struct kafka_record *record,
                        const char *run_id, const char *message)
{
    struct json *finding = json_append(findings, json_new_object());
    json_put_string(finding, "finding", name);
    json_put_string(finding, "topic", record->topic);
    json_put_integer(finding, "partition", record->partition);
    json_put_integer(finding, "offset", record->offset);
    json_put_string(finding, "run_id", run_id);
    json_put_string(finding, "message", message);
}

static struct digest name_of_run(const struct json *record)
{
    return request_name(json_get_string(record, "tenant"), 0, 0, json_get_string(record, "run_id"));
}

static void note_redrive(struct verdict_index *index, const struct json *verdict)
{
    struct digest run = name_of_run(verdict);
    struct json *sources = map_get(&index->redrives, key_of(&run));
    if (!sources)
        map_put(&index->redrives, key_of(&run), sources = json_new_array());
    json_append(sources, json_new_string(name_of_source(verdict, "result").text));
}

static void note_parent(struct verdict_index *index, const struct json *verdict)
{
    struct digest source = name_of_record(verdict, NULL);
    if (!map_get(&index->by_source, key_of(&source)))
        map_put(&index->by_source, key_of(&source), &has_elements);

    struct digest request = name_of_record(verdict, json_get_string(verdict, "request_digest"));
    const struct audited_parent parent = { (int64_t)parent_from_json(verdict).count,
                                           record_time_ms(verdict) };
    const struct audited_parent *known = map_get(&index->parents, key_of(&request));
    if (!known || parent.time_ms > known->time_ms)
        free(map_put(&index->parents, key_of(&request), memory_copy(&parent, sizeof parent)));
}

static void take_verdict(struct verdict_index *index, const struct json *record)
{
    const char *topic = json_string(json_at(record, "/source/topic"));
    struct digest source = name_of_source(record, NULL);
    struct digest request = name_of_source(record, json_get_string(record, "request_digest"));
    struct digest result;
    if (!topic || !digest_parse(json_get_string(record, "result_digest"), &result))
        return;
    map_put(&index->by_source, key_of(&source), &audited);
    map_put(&index->digests, key_of(&request), &audited);
    map_put(&index->digests, key_of(&result), &audited);
    index->verdicts++;
    if (record_parent_id(record))
        note_parent(index, record);
    const char *origin = json_string(json_at(record, "/origin/topic"));
    if (origin)
        free(map_put(&index->copies, key_of(&result), memory_copy(&source, sizeof source)));
    if (json_get(record, "redriven_from"))
        note_redrive(index, record);
    if (!strings_contain(&index->topics, origin ? origin : topic))
        strings_add(&index->topics, origin ? origin : topic);

    int64_t offset = json_integer(json_at(record, "/source/offset"), 0);
    struct digest partition =
        request_name(topic, json_integer(json_at(record, "/source/partition"), -1), 0, NULL);
    const int64_t *lowest = map_get(&index->lowest, key_of(&partition));
    if (!lowest || offset < *lowest)
        free(map_put(&index->lowest, key_of(&partition), memory_copy(&offset, sizeof offset)));
}

static void take_gap(struct verdict_index *index, const struct json *record)
{
    const struct kafka_record first = {
        json_get_string(record, "topic"),
        (int32_t)json_integer(json_get(record, "partition"), -1),
        .offset = json_integer(json_get(record, "first_offset"), -1),
    };
    AUTO_FREE char *message = string_format("the requests from here to offset %" PRId64
                                            " were deleted before a worker had committed them",
                                            json_integer(json_get(record, "last_offset"), -1));
    if (!index->expired)
        index->expired = json_new_array();
    add_finding(index->expired, "requests_expired", &first, NULL, message);
}

static void take_refusal(struct verdict_index *index, const struct json *record)
{
    struct digest name = name_of_source(record, json_get_string(record, "record"));
    struct json *kept = json_new_object();
    json_put_copies(kept, record, "tenant", "run_id", "topic", "cause", NULL);
    json_free(map_put(&index->refusals, key_of(&name), kept));
}

static void take_delay(struct verdict_index *index, const struct json *record)
{
    delay_index_take_event(&index->delays, record);
}

void verdict_index_take(const struct audit_entry *entry, bool is_evidence, void *context)
{
    static const struct {
        const char *event;
        void (*take)(struct verdict_index *index, const struct json *record);
    } takers[] = {
        { "finished", take_verdict },
        { "delayed", take_delay },
        { "offsets_expired", take_gap },
        { "delivery_refused", take_refusal },
    };
    struct verdict_index *index = context;
    if (!is_evidence)
        return;
    starts_take(&index->starts, entry);
    for (size_t i = 0; i < ARRAY_LENGTH(takers); i++) {
        AUTO_JSON struct json *record = NULL;
        if (audit_entry_is(entry, takers[i].event) &&
            json_parse_record(entry->bytes, &record, &(struct error){ 0 }) == 0)
            takers[i].take(index, record);
    }
}

static void free_json(void *value)
{
    json_free(value);
}

void verdict_index_done(struct verdict_index *index)
{
    map_done(&index->by_source);
    map_done(&index->digests);
    map_clear(&index->parents, free);
    map_clear(&index->lowest, free);
    map_clear(&index->copies, free);
    map_clear(&index->redrives, free_json);
    map_clear(&index->refusals, free_json);
    delay_index_done(&index->delays);
    starts_done(&index->starts);
    strings_done(&index->topics);
    json_free(TAKE(index->expired));
}

void verdict_index_check_result(struct verdict_index *index, const struct kafka_record *record,
                                struct json *findings)
{
    AUTO_JSON struct json *result = NULL;
    if (json_parse_record(record->value, &result, &(struct error){ 0 }) < 0 ||
        !text_equal(json_get_string(result, "schema"), RESULT_SCHEMA)) {
        add_finding(findings, "result_unreadable", record, NULL,
                    "this is not a record of " RESULT_SCHEMA);
        return;
    }

    const char *run_id = json_get_string(result, "run_id");
    struct digest source = name_of_source(result, NULL), digest = digest_of(record->value);
    const struct digest *copy = map_get(&index->copies, key_of(&digest));
    if (copy) /* Its result names the origin. */
        source = *copy;
    if (!map_get(&index->by_source, key_of(&source)))
        add_finding(findings, "result_unaudited", record, run_id,
                    "no sealed verdict names its request");
    else if (!map_get(&index->digests, key_of(&digest)))
        add_finding(findings, "result_mismatch", record, run_id,
                    "its digest is not one that was audited");
    else
        map_put(&index->by_source, key_of(&source), &answered);
}

/* The runs that are due a verdict: the elements from `first` up to `end`, or only -1. */
struct due_runs {
    int64_t first, end;
};

/* `request` names a record and its digest. A copy may stand for `only_element`. */
static struct due_runs find_due_runs(const struct verdict_index *index,
                                     const struct digest *request, int64_t only_element)
{
    const struct audited_parent *parent = map_get(&index->parents, key_of(request));
    if (!parent || map_get(&index->digests, key_of(request)))
        return (struct due_runs){ -1, 0 };
    return only_element < 0 ? (struct due_runs){ 0, parent->count }
                            : (struct due_runs){ only_element, only_element + 1 };
}

static bool has_verdict(const struct verdict_index *index, const struct digest *request,
                        int64_t element)
{
    struct digest name = name_with(*request, element);
    return map_get(&index->digests, key_of(&name));
}

/* One request, while its runs are checked. */
struct request_check {
    const struct verdict_index *index;
    const struct consumed_request *request;
    struct digest name;   /* Of its place and its content. */
    int64_t only_element; /* The one that a copy stands for, or -1. */
    char *run_id;         /* Worked out for the first finding. */
    struct json *findings;
};

static void request_check_done(struct request_check *check)
{
    free(check->run_id);
}

static void report(struct request_check *check, int64_t element, const char *name,
                   const char *message)
{
    const struct consumed_request *request = check->request;
    if (!check->run_id)
        check->run_id = run_id_of(request->record, request->policy->binding != NULL);
    AUTO_FREE char *of_element = element == check->only_element || element < 0
                                     ? NULL
                                     : element_name(check->run_id, (size_t)element);
    add_finding(check->findings, name, request->record, of_element ? of_element : check->run_id,
                message);
}

/* Gives 1 for a record of a bound topic that was never a request, and 0 for any other. */
static int was_passed_over(const struct verdict_index *index,
                           const struct consumed_request *request, struct error *err)
{
    const struct kafka_record *record = request->record;
    const struct policy *policy = request->policy;
    struct digest partition = request_name(record->topic, record->partition, 0, NULL);
    const int64_t *lowest = map_get(&index->lowest, key_of(&partition));
    if (!request->opened && policy->starts_at_end && (!lowest || record->offset < *lowest))
        return 1;
    if (!policy->binding)
        return 0;
    DONE(request_done) struct request first = { 0 };
    int status =
        bound_record_read(policy->binding, request->opened ? request->opened : record, &first, err);
    if (status < 0 && err->code == ERR_UNREACHABLE)
        return error_wrap(err, ERR_UNREACHABLE,
                          "tell whether offset %" PRId64 " of partition %" PRId32
                          " of %.249s needs a verdict",
                          record->offset, record->partition, record->topic);
    return status == 0;
}

static const struct json *find_refusal(const struct request_check *check, int64_t element,
                                       const char *what)
{
    const struct map *refusals = &check->index->refusals;
    if (refusals->count == 0)
        return NULL;
    struct digest name = name_at(check->request->record, element, what);
    return map_get(refusals, key_of(&name));
}

static bool was_made_good(const struct verdict_index *index, const struct json *refusal)
{
    struct digest run = name_of_run(refusal), source;
    JSON_FOR_EACH(each, map_get(&index->redrives, key_of(&run)))
        if (digest_parse(json_string(each), &source) && !map_get(&index->refusals, key_of(&source)))
            return true;
    return false;
}

/* At least one of the refusals is not NULL. A refused result is made good by a redrive, which needs
 * the dead letter. */
static void check_refusals(const struct request_check *check, const struct json *of_letter,
                           const struct json *of_result)
{
    if (!of_letter && was_made_good(check->index, of_result))
        return;
    const struct json *refusal = of_letter ? of_letter : of_result;
    const char *topic = json_get_string(refusal, "topic");
    const char *cause = json_get_string(refusal, "cause");
    AUTO_FREE char *message =
        string_format("Kafka refused its %s on %s: %s; %s", of_letter ? "dead letter" : "result",
                      topic ? topic : "?", cause ? cause : "?",
                      of_letter ? "the request is only on its own topic"
                                : "mend the topic, then `runfleet dead redrive` it");
    add_finding(check->findings, of_letter ? "dead_letter_refused" : "result_refused",
                check->request->record, json_get_string(refusal, "run_id"), message);
}

static const char *find_source(const struct request_check *check, int64_t element)
{
    struct digest source = name_at(check->request->record, element, NULL);
    return map_get(&check->index->by_source, key_of(&source));
}

/* For a run that has a verdict. */
static void check_delivery(struct request_check *check, int64_t element)
{
    bool has_result = find_source(check, element) == &answered;
    const struct json *of_letter = find_refusal(check, element, "dead_letter");
    const struct json *of_result = has_result ? NULL : find_refusal(check, element, "result");
    if (of_letter || of_result)
        check_refusals(check, of_letter, of_result);
    else if (!has_result && check->request->has_every_result)
        report(check, element, "no_result", "it has a verdict, but no result matches that");
}

/* For a run that has none. A verdict of another digest may be from a log that has since been
 * replaced. */
static int check_absence(struct request_check *check, int64_t element, struct error *err)
{
    if (element >= 0) {
        report(check, element, "no_verdict",
               "its record was consumed, and no sealed verdict names this element");
        return 0;
    }
    int status = check->only_element >= 0 ? 0 : was_passed_over(check->index, check->request, err);
    if (status == 0 && find_source(check, element))
        report(check, element, "request_mismatch", "its digest is not the one that was audited");
    else if (status == 0)
        report(check, element, "no_verdict", "it was consumed, and no sealed verdict names it");
    return status < 0 ? -1 : 0;
}

int verdict_index_check_request(const struct verdict_index *index,
                                const struct consumed_request *request, struct json *findings,
                                struct error *err)
{
    const struct kafka_record *record = request->record;
    const struct parent parent =
        request->opened ? parent_from_trailer(record) : (struct parent){ 0 };
    DONE(request_check_done)
    struct request_check check = {
        index,
        request,
        name_at(record, -1, digest_of(record->value).text),
        parent_is_set(&parent) ? (int64_t)parent.index : -1,
        .findings = findings,
    };
    /* While a copy is there, its results may still be on their way. A lost copy has its own
     * finding. */
    bool was_delayed = delay_index_has_event(&index->delays, &check.name);
    if (was_delayed && delay_index_has_copy(&index->delays, &check.name))
        return 0;

    const struct due_runs runs = find_due_runs(index, &check.name, check.only_element);
    for (int64_t element = runs.first; element < runs.end; element++) {
        if (has_verdict(index, &check.name, element))
            check_delivery(&check, element);
        else if (!was_delayed && check_absence(&check, element, err) < 0)
            return -1;
    }
    return 0;
}

void verdict_index_check_delay(const struct verdict_index *index, const struct audited_delay *delay,
                               struct json *findings)
{
    if (delay_index_has_copy(&index->delays, &delay->name))
        return;
    const struct kafka_record origin = { delay->topic, (int32_t)delay->partition,
                                         .offset = delay->offset };
    const struct due_runs runs = find_due_runs(index, &delay->name, delay->element);
    for (int64_t element = runs.first; element < runs.end; element++) {
        if (has_verdict(index, &delay->name, element))
            continue;
        AUTO_FREE char *run_id = element == delay->element || element < 0 || !delay->run_id
                                     ? string_copy(delay->run_id)
                                     : element_name(delay->run_id, (size_t)element);
        add_finding(findings, "delay_lost", &origin, run_id,
                    "it was delayed and has no verdict, but its copy is gone; send it again");
    }
}
