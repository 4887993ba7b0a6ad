#include "producer/audit/books.h"

#include <inttypes.h>
#include <stdlib.h>

#include "shared/base/text.h"
#include "shared/record/result.h"
#include "shared/record/run_id.h"
#include "shared/unit/binding.h"

/* The maps need a pointer, and these two are all that they have to tell. */
static char audited, answered;

static struct slice key_of(const struct digest *digest)
{
    return (struct slice){ digest->text, DIGEST_DIGITS / 2 };
}

static struct digest name_of(const char *topic, int64_t partition, int64_t offset, const char *more)
{
    AUTO_FREE char *text = string_format("%s %" PRId64 " %" PRId64 " %s", topic ? topic : "",
                                         partition, offset, more ? more : "");
    return digest_of(slice_of(text));
}

static struct digest name_of_source(const struct json *record, const char *more)
{
    return name_of(json_string(json_at(record, "/source/topic")),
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

static void take_verdict(struct books *books, const struct json *record)
{
    const char *topic = json_string(json_at(record, "/source/topic"));
    struct digest source = name_of_source(record, NULL);
    struct digest request = name_of_source(record, json_get_string(record, "request_digest"));
    struct digest result;
    if (!topic || !digest_parse(json_get_string(record, "result_digest"), &result))
        return;
    map_put(&books->by_source, key_of(&source), &audited);
    map_put(&books->digests, key_of(&request), &audited);
    map_put(&books->digests, key_of(&result), &audited);
    books->verdicts++;
    if (!strings_contain(&books->topics, topic))
        strings_add(&books->topics, topic);

    int64_t offset = json_integer(json_at(record, "/source/offset"), 0);
    struct digest partition =
        name_of(topic, json_integer(json_at(record, "/source/partition"), -1), 0, NULL);
    const int64_t *lowest = map_get(&books->lowest, key_of(&partition));
    if (!lowest || offset < *lowest)
        free(map_put(&books->lowest, key_of(&partition), memory_copy(&offset, sizeof offset)));
}

static void take_gap(struct books *books, const struct json *record)
{
    const struct kafka_record first = {
        json_get_string(record, "topic"),
        (int32_t)json_integer(json_get(record, "partition"), -1),
        .offset = json_integer(json_get(record, "first_offset"), -1),
    };
    AUTO_FREE char *message = string_format("the requests from here to offset %" PRId64
                                            " were deleted before a worker had committed them",
                                            json_integer(json_get(record, "last_offset"), -1));
    if (!books->expired)
        books->expired = json_new_array();
    json_append(books->expired, finding_new("requests_expired", &first, NULL, message));
}

void books_take(const struct audit_entry *entry, bool is_evidence, void *context)
{
    AUTO_JSON struct json *record = NULL;
    bool is_verdict = audit_entry_is(entry, "finished");
    if (is_evidence && (is_verdict || audit_entry_is(entry, "offsets_expired")) &&
        json_parse_record(entry->bytes, &record, &(struct error){ 0 }) == 0)
        (is_verdict ? take_verdict : take_gap)(context, record);
}

void books_done(struct books *books)
{
    map_done(&books->by_source);
    map_done(&books->digests);
    map_clear(&books->lowest, free);
    strings_done(&books->topics);
    json_free(TAKE(books->expired));
}

struct json *books_check_result(struct books *books, const struct kafka_record *record)
{
    AUTO_JSON struct json *result = NULL;
    if (json_parse_record(record->value, &result, &(struct error){ 0 }) < 0 ||
        !text_equal(json_get_string(result, "schema"), RESULT_SCHEMA))
        return finding_new("result_unreadable", record, NULL,
                           "this is not a record of " RESULT_SCHEMA);

    const char *run_id = json_get_string(result, "run_id");
    struct digest source = name_of_source(result, NULL), digest = digest_of(record->value);
    if (!map_get(&books->by_source, key_of(&source)))
        return finding_new("result_unaudited", record, run_id,
                           "no sealed verdict names its request");
    if (!map_get(&books->digests, key_of(&digest)))
        return finding_new("result_mismatch", record, run_id,
                           "its digest is not one that was audited");
    map_put(&books->by_source, key_of(&source), &answered);
    return NULL;
}

/* A bound topic has records that were never requests. */
static bool was_passed_over(const struct books *books, const struct policy *policy,
                            const struct kafka_record *record)
{
    struct digest partition = name_of(record->topic, record->partition, 0, NULL);
    const int64_t *lowest = map_get(&books->lowest, key_of(&partition));
    if (policy->starts_at_end && (!lowest || record->offset < *lowest))
        return true;
    DONE(request_done) struct request request = { 0 };
    return policy->bound_unit &&
           binding_decode(policy->document, record->value, &request, &(struct error){ 0 }) == 0;
}

struct json *books_check_request(const struct books *books, const struct policy *policy,
                                 bool has_every_result, const struct kafka_record *record)
{
    struct digest source = name_of(record->topic, record->partition, record->offset, NULL);
    struct digest request =
        name_of(record->topic, record->partition, record->offset, digest_of(record->value).text);
    const char *known = map_get(&books->by_source, key_of(&source));
    bool is_same = map_get(&books->digests, key_of(&request));
    if (known ? is_same && (known == &answered || !has_every_result)
              : was_passed_over(books, policy, record))
        return NULL;

    AUTO_FREE char *run_id = run_id_of(record, policy->bound_unit != NULL);
    if (!known)
        return finding_new("no_verdict", record, run_id,
                           "it was consumed, and no sealed verdict names it");
    if (!is_same)
        return finding_new("request_mismatch", record, run_id,
                           "its digest is not the one that was audited");
    return finding_new("no_result", record, run_id, "it has a verdict, but no result matches that");
}
