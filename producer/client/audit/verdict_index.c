#include "producer/client/audit/verdict_index.h"

#include <inttypes.h>
#include <stdlib.h>

#include "shared/base/text.h"
#include "shared/policy/bound_record.h"
#include "shared/record/result.h"
#include "shared/record/run_id.h"

/* The values in `by_source` and `digests`. Only their addresses matter. */
static char audited, answered;

static struct slice key_of(const struct digest *digest)
{
    return (struct slice){ digest->text, DIGEST_DIGITS / 2 };
}

static struct digest name_of_source(const struct json *record, const char *more)
{
    return request_name(json_string(json_at(record, "/source/topic")),
                        json_integer(json_at(record, "/source/partition"), -1),
                        json_integer(json_at(record, "/source/offset"), -1), more);
}

static struct json *finding_new(const char *name, const struct kafka_record *record,
                                const char *run_id, const char *message)
{
    struct json *finding = json_new_object();
    json_put_string(finding, "finding", name);
    json_put_string(finding, "topic", record->topic);
    json_put_integer(finding, "partition", record->partition);
    json_put_integer(finding, "offset", record->offset);
    json_put_string(finding, "run_id", run_id);
    json_put_string(finding, "message", message);
    return finding;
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
    json_append(index->expired, finding_new("requests_expired", &first, NULL, message));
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
    map_clear(&index->lowest, free);
    map_clear(&index->copies, free);
    map_clear(&index->redrives, free_json);
    map_clear(&index->refusals, free_json);
    delay_index_done(&index->delays);
    starts_done(&index->starts);
    strings_done(&index->topics);
    json_free(TAKE(index->expired));
}

struct json *verdict_index_check_result(struct verdict_index *index,
                                        const struct kafka_record *record)
{
    AUTO_JSON struct json *result = NULL;
    if (json_parse_record(record->value, &result, &(struct error){ 0 }) < 0 ||
        !text_equal(json_get_string(result, "schema"), RESULT_SCHEMA))
        return finding_new("result_unreadable", record, NULL,
                           "this is not a record of " RESULT_SCHEMA);

    const char *run_id = json_get_string(result, "run_id");
    struct digest source = name_of_source(result, NULL), digest = digest_of(record->value);
    const struct digest *copy = map_get(&index->copies, key_of(&digest));
    if (copy) /* Its result names the origin. */
        source = *copy;
    if (!map_get(&index->by_source, key_of(&source)))
        return finding_new("result_unaudited", record, run_id,
                           "no sealed verdict names its request");
    if (!map_get(&index->digests, key_of(&digest)))
        return finding_new("result_mismatch", record, run_id,
                           "its digest is not one that was audited");
    map_put(&index->by_source, key_of(&source), &answered);
    return NULL;
}

/* A bound topic has records that were never requests. */
static bool was_passed_over(const struct verdict_index *index, const struct policy *policy,
                            const struct kafka_record *record, const struct kafka_record *opened)
{
    struct digest partition = request_name(record->topic, record->partition, 0, NULL);
    const int64_t *lowest = map_get(&index->lowest, key_of(&partition));
    if (!opened && policy->starts_at_end && (!lowest || record->offset < *lowest))
        return true;
    DONE(request_done) struct request request = { 0 };
    return policy->binding && bound_record_read(policy->binding, opened ? opened : record, &request,
                                                &(struct error){ 0 }) == 0;
}

static const struct json *find_refusal(const struct verdict_index *index,
                                       const struct kafka_record *record, const char *what)
{
    struct digest name = request_name(record->topic, record->partition, record->offset, what);
    return map_get(&index->refusals, key_of(&name));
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
static struct json *check_refusals(const struct verdict_index *index,
                                   const struct kafka_record *record, const struct json *of_letter,
                                   const struct json *of_result)
{
    if (!of_letter && was_made_good(index, of_result))
        return NULL;
    const struct json *refusal = of_letter ? of_letter : of_result;
    const char *topic = json_get_string(refusal, "topic");
    const char *cause = json_get_string(refusal, "cause");
    AUTO_FREE char *message =
        string_format("Kafka refused its %s on %s: %s; %s", of_letter ? "dead letter" : "result",
                      topic ? topic : "?", cause ? cause : "?",
                      of_letter ? "the request is only on its own topic"
                                : "mend the topic, then `runfleet dead redrive` it");
    return finding_new(of_letter ? "dead_letter_refused" : "result_refused", record,
                       json_get_string(refusal, "run_id"), message);
}

struct json *verdict_index_check_request(const struct verdict_index *index,
                                         const struct policy *policy, bool has_every_result,
                                         const struct kafka_record *record,
                                         const struct kafka_record *opened)
{
    struct digest source = request_name(record->topic, record->partition, record->offset, NULL);
    struct digest request = request_name(record->topic, record->partition, record->offset,
                                         digest_of(record->value).text);
    const char *known = map_get(&index->by_source, key_of(&source));
    bool is_same = map_get(&index->digests, key_of(&request));
    /* While a copy is there, its result may still be on its way. A lost copy has its own finding.
     */
    if (delay_index_has_event(&index->delays, &request) &&
        (!is_same || delay_index_has_copy(&index->delays, &request)))
        return NULL;
    if (is_same && index->refusals.count > 0) {
        const struct json *of_letter = find_refusal(index, record, "dead_letter");
        const struct json *of_result =
            known == &answered ? NULL : find_refusal(index, record, "result");
        if (of_letter || of_result)
            return check_refusals(index, record, of_letter, of_result);
    }
    /* A verdict of another digest may be from a log that has since been replaced. */
    if (is_same ? known == &answered || !has_every_result
                : was_passed_over(index, policy, record, opened))
        return NULL;

    AUTO_FREE char *run_id = run_id_of(record, policy->binding != NULL);
    if (!known)
        return finding_new("no_verdict", record, run_id,
                           "it was consumed, and no sealed verdict names it");
    if (!is_same)
        return finding_new("request_mismatch", record, run_id,
                           "its digest is not the one that was audited");
    return finding_new("no_result", record, run_id, "it has a verdict, but no result matches that");
}

struct json *verdict_index_check_delay(const struct verdict_index *index,
                                       const struct audited_delay *delay)
{
    if (delay_index_has_copy(&index->delays, &delay->name) ||
        map_get(&index->digests, key_of(&delay->name)))
        return NULL;
    const struct kafka_record origin = { delay->topic, (int32_t)delay->partition,
                                         .offset = delay->offset };
    return finding_new("delay_lost", &origin, delay->run_id,
                       "it was delayed and has no verdict, but its copy is gone; send it again");
}
