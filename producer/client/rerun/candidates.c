#include "producer/client/rerun/candidates.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/record/request.h"
#include "shared/record/run_id.h"

/* The values in `successes`. Only their addresses matter. */
static char no_success, success;

bool rerun_takes_status(const struct selection *selection, const char *status)
{
    static const char *const usual[] = { "failed", "timed_out", "rejected", NULL };
    return selection->filter.statuses.count > 0 ? filter_admits_status(&selection->filter, status)
                                                : text_choice(status, usual) >= 0;
}

static const char *intern(struct candidates *candidates, const char *word)
{
    if (word && !map_get(&candidates->words, slice_of(word)))
        map_put(&candidates->words, slice_of(word), string_copy(word));
    return word ? map_get(&candidates->words, slice_of(word)) : NULL;
}

static struct digest read_digest(const struct json *verdict, const char *key)
{
    struct digest digest = { "" };
    digest_parse(json_get_string(verdict, key), &digest);
    return digest;
}

/* The record of an unguarded run names its operation only if its key is not the run id. */
static struct digest operation_of(const struct json *verdict)
{
    struct digest key;
    if (digest_parse(json_get_string(verdict, "operation_key"), &key) ||
        digest_parse(json_get_string(verdict, "unguarded_key"), &key))
        return key;
    return request_operation_key(json_get_string(verdict, "tenant"),
                                 json_get_string(verdict, "unit_id"),
                                 json_get_string(verdict, "run_id"));
}

/* Unguarded runs may use one key for different inputs. So their success stands only for its own
 * input, while that of a guarded run, with `input` NULL, stands for the whole operation. */
static struct token success_key(const struct digest *operation, const struct digest *input)
{
    struct token key = { "" };
    const size_t half = (sizeof key.text - 1) / 2;
    memcpy(key.text, operation->text, 2 * half);
    if (input)
        memcpy(key.text + half, input->text, half);
    return key;
}

static struct candidate *find(const struct candidates *candidates, const char *topic,
                              const char *run_id)
{
    AUTO_FREE char *key = run_key(topic, run_id);
    return map_get(&candidates->by_run, slice_of(key));
}

/* An operator may have resolved an ambiguous run as failed, which only its receipt shows. A run
 * that is named by its id gets an answer whatever its status. */
static bool may_be_chosen(const struct selection *selection, const struct json *verdict)
{
    const char *status = json_get_string(verdict, "status");
    return (selection->run_ids.count > 0 || rerun_takes_status(selection, status) ||
            text_equal(status, "ambiguous")) &&
           selection_admits(selection, verdict);
}

void candidates_note(struct slice bytes, struct place place, void *context)
{
    (void)place;
    struct candidates *candidates = context;
    AUTO_JSON struct json *verdict = candidates->is_overfull ? NULL : verdict_parse(bytes);
    if (!verdict || !may_be_chosen(candidates->selection, verdict))
        return;

    const struct digest operation = operation_of(verdict);
    const struct digest input = read_digest(verdict, "input_digest");
    map_put(&candidates->successes, slice_of(success_key(&operation, NULL).text), &no_success);
    map_put(&candidates->successes, slice_of(success_key(&operation, &input).text), &no_success);

    const char *run_id = json_get_string(verdict, "run_id");
    AUTO_FREE char *key = run_key(record_origin_topic(verdict), run_id);
    if (map_get(&candidates->by_run, slice_of(key)))
        return;
    struct candidate *candidate = NEW(struct candidate);
    *candidate = (struct candidate){ .run_id = string_copy(run_id) };
    map_put(&candidates->by_run, slice_of(key), candidate);
    candidates->is_overfull = candidates->by_run.count > RERUN_RUNS_MAX;
}

static void note_success(struct candidates *candidates, const struct json *verdict)
{
    const struct digest operation = operation_of(verdict);
    const struct digest input = read_digest(verdict, "input_digest");
    const struct token key =
        success_key(&operation, json_get(verdict, "operation_key") ? NULL : &input);
    if (map_get(&candidates->successes, slice_of(key.text)))
        map_put(&candidates->successes, slice_of(key.text), &success);
}

static struct record_place read_place(struct candidates *candidates, const struct json *place)
{
    return (struct record_place){
        intern(candidates, json_get_string(place, "topic")),
        json_integer(json_get(place, "partition"), -1),
        json_integer(json_get(place, "offset"), -1),
    };
}

static void adopt(struct candidates *candidates, struct candidate *candidate,
                  const struct json *verdict)
{
    candidate->tenant = intern(candidates, json_get_string(verdict, "tenant"));
    candidate->unit_id = intern(candidates, record_unit_id(verdict));
    candidate->reason = intern(candidates, json_get_string(verdict, "reason"));
    const struct parent parent = parent_from_json(verdict);
    candidate->parent_id = intern(candidates, record_parent_id(verdict));
    candidate->index = parent.index;
    candidate->count = parent.count;
    candidate->source = read_place(candidates, json_get(verdict, "source"));
    candidate->origin = json_at(verdict, "/origin/topic")
                            ? read_place(candidates, json_get(verdict, "origin"))
                            : candidate->source;
    candidate->operation_key = operation_of(verdict);
    candidate->input_digest = read_digest(verdict, "input_digest");
    candidate->request_digest = read_digest(verdict, "request_digest");
    candidate->request_hash = read_digest(verdict, "request_hash");
    candidate->result_digest = read_digest(verdict, "result_digest");
    candidate->is_guarded = json_get(verdict, "operation_key");
    candidate->has_receipt = json_is_set(json_get(verdict, "receipt"));
    candidate->is_selected = selection_admits(candidates->selection, verdict);
}

static void extend(int64_t ends[static DEFERRED_PARTITIONS], int64_t partition, int64_t offset)
{
    if (partition >= 0 && partition < DEFERRED_PARTITIONS && offset >= ends[partition] &&
        offset < INT64_MAX)
        ends[partition] = offset + 1;
}

static void extend_to_source(int64_t ends[static DEFERRED_PARTITIONS], const struct json *event)
{
    extend(ends, json_integer(json_at(event, "/source/partition"), -1),
           json_integer(json_at(event, "/source/offset"), -1));
}

/* A copy that is not due yet moves to the delayed topic, and is committed without a verdict. */
static void note_delay(struct candidates *candidates, struct slice bytes)
{
    AUTO_JSON struct json *event = run_event_parse(bytes, "delayed");
    if (!json_get(event, "origin"))
        return;
    struct candidate *candidate =
        find(candidates, record_origin_topic(event), json_get_string(event, "run_id"));
    if (candidate)
        extend_to_source(candidate->sent_ends, event);
}

/* A record that was rejected as a whole may have been sent again since, and have run as elements.
 */
static void note_element(struct candidates *candidates, const struct json *verdict)
{
    const char *parent_id = record_parent_id(verdict);
    struct candidate *parent =
        parent_id ? find(candidates, record_origin_topic(verdict), parent_id) : NULL;
    if (parent && record_time_ms(verdict) > parent->last_element_ms)
        parent->last_element_ms = record_time_ms(verdict);
}

void candidates_update(struct slice bytes, struct place place, void *context)
{
    (void)place;
    struct candidates *candidates = context;
    AUTO_JSON struct json *verdict = verdict_parse(bytes);
    if (!verdict) {
        note_delay(candidates, bytes);
        return;
    }
    int status = text_choice(json_get_string(verdict, "status"), result_status_names);
    if (status < 0)
        return;
    if (status == RESULT_SUCCEEDED)
        note_success(candidates, verdict);
    note_element(candidates, verdict);
    struct candidate *candidate =
        find(candidates, record_origin_topic(verdict), json_get_string(verdict, "run_id"));
    if (!candidate)
        return;

    if (json_get(verdict, "origin"))
        extend_to_source(candidate->answered_ends, verdict);
    const struct standing standing = { record_time_ms(verdict),
                                       json_integer(json_get(verdict, "attempt"), 0),
                                       status == RESULT_AMBIGUOUS };
    if (candidate->source.topic && !result_supersedes(standing, candidate->standing))
        return;
    candidate->standing = standing;
    candidate->status = (enum result_status)status;
    adopt(candidates, candidate, verdict);
}

void candidates_note_copy(struct candidates *candidates, const struct kafka_record *copy)
{
    AUTO_FREE struct kafka_record *opened = deferred_open(copy);
    struct slice id = kafka_record_header(copy, HEADER_RUN_ID);
    if (!opened || !id.data || kafka_record_header(copy, HEADER_DRY_RUN).data)
        return;
    AUTO_FREE char *run_id = memory_copy(id.data, id.size);
    struct candidate *candidate = find(candidates, opened->topic, run_id);
    if (candidate)
        extend(candidate->sent_ends, copy->partition, copy->offset);
}

struct parent candidate_parent(const struct candidate *candidate)
{
    return parent_of(candidate->parent_id, (int64_t)candidate->index, (int64_t)candidate->count);
}

bool candidate_find_pending(const struct candidate *candidate, struct copy_place *ret_copy)
{
    for (int32_t i = 0; i < DEFERRED_PARTITIONS; i++) {
        if (candidate->sent_ends[i] > candidate->answered_ends[i]) {
            *ret_copy = (struct copy_place){ i, candidate->sent_ends[i] - 1 };
            return true;
        }
    }
    return false;
}

bool candidates_know_success(const struct candidates *candidates, const struct candidate *candidate)
{
    const struct token whole = success_key(&candidate->operation_key, NULL);
    const struct token own = success_key(&candidate->operation_key, &candidate->input_digest);
    return map_get(&candidates->successes, slice_of(whole.text)) == &success ||
           map_get(&candidates->successes, slice_of(own.text)) == &success;
}

static void candidate_free(void *value)
{
    struct candidate *candidate = value;
    free(candidate->run_id);
    free(candidate);
}

void candidates_done(struct candidates *candidates)
{
    map_clear(&candidates->by_run, candidate_free);
    map_done(&candidates->successes);
    map_clear(&candidates->words, free);
}
